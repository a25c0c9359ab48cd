"""The errors that callers see. Clients branch on `code`, so a code never changes."""

from typing import ClassVar, Self


def drop_frames(error: BaseException | None) -> None:
    """For an error that needs no traceback.

    Its frames often lead back to it, through a variable, a future or a task. Such a cycle keeps all that they hold,
    such as a body, until the garbage collector runs, and that is seldom.
    """
    while error and error.__traceback__:
        error.__traceback__, error = None, error.__cause__ or error.__context__


class SettingsError(Exception):
    """One line that names the setting."""


class SidecarError(Exception):
    """An expected failure, with a `detail` that says what to do about it."""

    by_code: ClassVar[dict[str, type["SidecarError"]]] = {}

    code = "internal"
    status = 500
    detail = "This is a fault in the sidecar; its log has the cause."
    retry_after: float | None = None

    def __init_subclass__(cls) -> None:
        # Lua scripts refuse with a code, and this is how it finds its class.
        SidecarError.by_code.setdefault(cls.code, cls)

    def __init__(self, detail: str | None = None, **fields: object) -> None:
        self.detail = detail or self.detail
        self.fields = fields
        super().__init__(self.detail)

    def about_item(self, array: str, index: int) -> Self:
        """The same error, saying which item of a batch it is about."""
        return type(self)(f"{array}[{index}]: {self.detail}", **self.fields | {"index": index})

    def problem(self) -> dict[str, object]:
        """What the caller gets. The error ends here."""
        drop_frames(self)
        return {"status": self.status, "code": self.code, "detail": self.detail, **self.fields}


class InvalidRequest(SidecarError):
    """The detail names the field. Nothing was written."""

    code = "invalid_request"
    status = 400


class Unauthorized(SidecarError):
    code = "unauthorized"
    status = 401
    detail = "Send the sidecar's SIDECAR_API_TOKEN in the header 'Authorization: Bearer <token>'."


class Forbidden(SidecarError):
    code = "forbidden"
    status = 403
    detail = "The agent's policy lacks the `right`, a web page made the call, or an artifact's URL is no longer good."


class NotFound(SidecarError):
    """There is no such thing, or no such path."""

    code = "not_found"
    status = 404


class MethodNotAllowed(SidecarError):
    """The path does not take this method."""

    code = "method_not_allowed"
    status = 405


class RequestTimeout(SidecarError):
    """The body did not arrive in time."""

    code = "request_timeout"
    status = 408


class UpgradePending(SidecarError):
    code = "upgrade_pending"
    status = 409
    detail = "The call needs a newer storage format, and the sidecars in `waiting_for` could not work with it."


class TooLarge(SidecarError):
    """A size limit was passed."""

    code = "too_large"
    status = 413


class TooManyRequests(SidecarError):
    """The caller has too many calls open, or makes them too fast."""

    code = "too_many_requests"
    status = 429
    retry_after = 1


class BackendUnavailable(SidecarError):
    """A backend or a region is out of reach. The call may have taken effect; repeat it."""

    code = "backend_unavailable"
    status = 503
    retry_after = 1


class Draining(SidecarError):
    code = "draining"
    status = 503
    detail = "This sidecar is shutting down and dispatches nothing new. Ask again once it is back, or ask another."
    retry_after = 1


class StorageFull(SidecarError):
    """A store is full. The detail says which, and what holds the space."""

    code = "storage_full"
    status = 507


class ScriptFailed(SidecarError):
    """An error in Lua, which has been logged. What the call wrote before it stands."""


# What background work waits out, where any other error ends the process. A failed script is among them, since it may
# have failed only for sharing a batch with another, and a restart would not mend it.
OUTAGES = (BackendUnavailable, StorageFull, ScriptFailed)
