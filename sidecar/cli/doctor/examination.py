"""Every check, in order."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from sidecar.api.http.tls import public_tls
from sidecar.api.policy.enforcer import Enforcer
from sidecar.cli.data_folder import data_folder
from sidecar.cli.dev_settings import dev_settings
from sidecar.cli.doctor.findings import Findings
from sidecar.cli.doctor.journal_checks import Cover, check_journal
from sidecar.cli.doctor.nats_checks import check_nats
from sidecar.cli.doctor.redis_checks import check_redis
from sidecar.cli.doctor.region_checks import check_regions, check_spaces
from sidecar.cli.doctor.room_checks import check_forecasts, check_limits
from sidecar.cli.local.folder import Folder
from sidecar.core.credentials import nats_login, redis_login
from sidecar.core.errors import OUTAGES
from sidecar.core.formats.hosts import is_loopback
from sidecar.core.nats.label import UNFINISHED_RESTORE
from sidecar.core.safety.diagnosis import LOSSES, Finding, diagnose
from sidecar.core.settings import Settings, SettingsError, load_settings
from sidecar.daemon import Daemon, require_token_beyond_loopback
from sidecar.features import TABLES
from sidecar.messaging.queues.models import SUBSCRIPTIONS
from sidecar.messaging.regions.calls.service import Calls
from sidecar.messaging.regions.connections import Connections
from sidecar.messaging.regions.models import NAME as REGIONS
from sidecar.ops.stores.service import StoreService
from sidecar.providers.poller import can_poll
from sidecar.providers.provider import Providers
from sidecar.providers.settings import Auth
from sidecar.providers.webhooks.tls import ingress_tls

_CONNECT_SECONDS = 5
_CREATE_SECONDS = 1


class _Areas(NamedTuple):
    room: Findings
    durability: Findings
    regions: Findings
    namespace: Findings


async def examine(environ: Mapping[str, str]) -> list[Findings]:
    configuration = Findings("Settings")
    try:
        settings = load_settings(environ, TABLES, lambda says: configuration.warning(says, "Rename or remove it."))
        settings = _beside_dev(configuration, settings)
        # Waiting for replicas takes a write.
        daemon = Daemon(settings.model_copy(update={"redis_min_replicas": 0}))
        _check_settings(configuration, daemon)
    except SettingsError as error:
        says = str(error)
        configuration.error(says if says.endswith(".") else f"{says}.", "docs/reference/settings.md has every setting.")
        return [configuration]
    namespace, redis = daemon.kernel.namespace, redis_login(settings)
    nats = await check_nats(nats_login(settings), namespace, settings.nats_replicas)
    backends = [nats.found]
    if redis:
        backends.append(await check_redis(redis, f"{namespace.key_prefix}meta", settings.redis_min_replicas))
    if redis and not any(finding.level == "error" for found in backends for finding in found.all):
        areas = _Areas(Findings("Room"), Findings("Durability"), Findings("Regions"), Findings("Namespace"))
        if (await _check_namespace(daemon, settings, areas, nats.may_use_journal)).lost_writes:
            backends[-1].drop_lost_writes()
        backends += areas
    return [configuration, *backends]


def _beside_dev(found: Findings, settings: Settings) -> Settings:
    """With no backend given, the settings of the `sidecar dev` that is running, if one is."""
    if not (settings.nats_url or settings.redis_url):
        folder = Folder(data_folder(settings.data_dir))
        with suppress(PermissionError):
            if folder.ready.exists() and (urls := folder.read_urls()):
                found.ok(f"They name no backend, so these are the servers of `sidecar dev`, from {folder.root}.")
                return settings.model_copy(update=dev_settings(settings, urls))
    return settings


def _check_settings(found: Findings, daemon: Daemon) -> None:
    settings = daemon.settings
    require_token_beyond_loopback(settings)
    if settings.listen and not is_loopback(settings.listen.host):
        found.warning("The API listens beyond loopback, without TLS.", "Keep it on loopback, or put a mesh in front.")
    if settings.ingress_listen:
        ingress_tls(settings, daemon.services[Providers])
    if settings.public_listen:
        public_tls(settings)
    found.ok(f"They are valid, for the agent {settings.agent} in the namespace {settings.namespace}.")
    for name in settings.table("subscriptions"):
        if not daemon.services[Enforcer].may(SUBSCRIPTIONS(name)):
            says = f"The subscription {name} is declared here, but the policy does not let this agent take from it."
            found.warning(says, "List it under the policy's `subscriptions`, unless it is for another agent.")
    for provider in daemon.services[Providers]:
        own = provider.settings
        if settings.ingress_listen and not own.webhook_secrets and own.auth is not Auth.MTLS:
            found.warning(f"The ingress refuses every webhook of {provider.name}.", "Give it a webhook_secret.")
        if provider.adapter.kinds and not can_poll(provider) and not settings.is_ingress_only:
            says = f"This sidecar does not poll {provider.name}, so a lost webhook is not made up for here."
            found.warning(says, "Give some sidecar its api_key, a status path and a poll_share.")


async def _check_namespace(daemon: Daemon, settings: Settings, areas: _Areas, may_use_journal: bool) -> Cover:
    (room, durability, regions, found), kernel, cover = areas, daemon.kernel, Cover()
    async with kernel.connected():
        for _ in range(_CONNECT_SECONDS * 20):
            if kernel.nats.fault or kernel.redis.fault:
                await asyncio.sleep(0.05)
        try:
            diagnosis = await diagnose(kernel.scripts, kernel.streams)
            if diagnosis.record.state == "creating":  # for longer than a moment, that shows a refusal
                await asyncio.sleep(_CREATE_SECONDS)
                diagnosis = await diagnose(kernel.scripts, kernel.streams)
            if diagnosis.finding is not Finding.OTHER_FORMAT:
                cover = await check_journal(durability, kernel, settings, diagnosis, may_use_journal)
            await check_limits(room, kernel.streams, was_refused=diagnosis.record.state == "creating")
            if diagnosis.finding is Finding.WHOLE and not (diagnosis.record.forbidden or cover.is_rebuild_due):
                await check_forecasts(room, daemon.services[StoreService])
                if REGIONS in diagnosis.level.features:
                    await check_spaces(regions, kernel)
        except OUTAGES as outage:
            found.error(outage.detail, "docs/guides/security.md has the rights that a sidecar needs.")
            return cover
        await check_regions(regions, kernel, daemon.services[Connections], daemon.services[Calls])
    finding, record, _ = diagnosis
    if record.forbidden:
        found.error(
            f"The Redis user may not run {', '.join(record.forbidden)}.", "docs/guides/security.md has the rights."
        )
    if finding is Finding.WHOLE:
        stays = "Sidecars that read only format 1 " + ("stay closed." if diagnosis.level.format > 1 else "can work it.")
        found.ok(f"It is stored in {diagnosis.level}. {stays}")
    if cover.is_rebuild_due and finding in (Finding.WHOLE, Finding.REDIS_LOST):
        says = "Redis is behind the journal, from which a sidecar rebuilds it."
        found.warning(says, "Start one if none is running. Its /readyz shows the progress.")
    elif finding in LOSSES:
        found.error(LOSSES[finding], "Put the data back if you can; otherwise run `sidecar recover`.")
    elif UNFINISHED_RESTORE in diagnosis.level.features:
        found.error("A restore has begun and not yet finished.", "If it was interrupted, run `sidecar restore` again.")
    elif finding is Finding.OTHER_FORMAT:
        found.error(
            f"It is stored in a format that this release does not read: {diagnosis.level}.", "Upgrade the sidecar."
        )
    elif record.state == "creating":
        found.warning("A sidecar has begun to create it, and has not finished.", "Its /readyz says why.")
    else:
        found.ok("Both backends hold it whole." if finding is Finding.WHOLE else "The first sidecar will create it.")
    return cover
