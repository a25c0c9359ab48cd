"""Would the namespace's streams outlast the loss of a NATS server?"""

from sidecar.cli.doctor.findings import Findings
from sidecar.core.nats.stream_info import StreamInfo


def check_servers(found: Findings, wanted: int, is_clustered: bool, addresses: list[str]) -> None:
    """`addresses` are those that the cluster names. A server may have several, or keep its own to itself."""
    mend = "A sidecar stays closed until there are that many. Add servers, or lower it."
    if wanted > 1 and not is_clustered:
        found.error(f"It is a single server, and SIDECAR_NATS_REPLICAS is {wanted}.", mend)
    elif 0 < len(addresses) < wanted:
        says = f"The cluster names {len(addresses)} servers, and SIDECAR_NATS_REPLICAS is {wanted}."
        found.warning(says, "Placing the replicas needs that many. Bring servers back or add some, or lower it.")


def check_replicas(found: Findings, wanted: int, is_clustered: bool, streams: dict[str, StreamInfo]) -> None:
    """`streams` are those that exist, by role."""
    for role, info in streams.items():
        _check_group(found, f"The {role} stream", info)
    count = min((info.replicas for info in streams.values()), default=wanted)
    what = f"The streams {'are' if streams else 'will be'} on {count} of the cluster's servers"
    if not is_clustered:
        if streams:
            says = "The log is on one server, whose power cut can lose its last minute or two."
            found.warning(says, "Set SIDECAR_NATS_REPLICAS=3 on a cluster, or sync_interval: always from NATS 2.10.")
    elif count < wanted:
        found.warning(f"{what}, and SIDECAR_NATS_REPLICAS is {wanted}.", "Start a sidecar with it, which raises them.")
    elif count < 3:
        found.warning(f"{what}, so the loss of one can stop the namespace.", "Set SIDECAR_NATS_REPLICAS=3.")
    else:
        found.ok(f"{what}.")


def _check_group(found: Findings, what: str, info: StreamInfo) -> None:
    group = info.cluster
    if not group or not group.name:
        return
    if not group.is_leaders_view:
        found.error(f"{what} has no leader.", "Bring back a majority of its servers, or let them elect one.")
    elif behind := sorted(peer.name for peer in group.replicas if not peer.keeps_up):
        report = found.warning if group.has_quorum else found.error
        report(f"{what} is behind or offline at {', '.join(behind)}.", "Bring those servers back.")
