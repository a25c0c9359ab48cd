"""Whether this sidecar has started and is ready."""

from sidecar.core.declarations import Declarations
from sidecar.core.kernel import Kernel


class Health:
    def __init__(self, kernel: Kernel, declarations: Declarations, is_ingress_only: bool) -> None:
        self._kernel = kernel
        self._declarations = declarations
        self._is_ingress_only = is_ingress_only

    def why_not_started(self) -> str | None:
        gate = self._kernel.gate
        if self._is_ingress_only:
            return gate.log_fault
        if not gate.reached:
            return gate.reason
        # A namespace that awaits recovery counts as started: a restart would not help it.
        return None if gate.reason else self._declarations.pending

    def why_not_ready(self) -> str | None:
        if self._kernel.draining:
            return "The sidecar is shutting down."
        if self._is_ingress_only:
            return self._kernel.gate.log_fault
        return self._kernel.gate.reason or self._declarations.pending
