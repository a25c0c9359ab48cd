"""Calls that need not wait for the journal do not pay for an append each."""

from tests.harness import faults

CALLS = 60


async def appends(fleet):
    return (await faults.stream_state(fleet, "journal")).last_seq


async def test_publishes_and_claims_share_their_appends_although_metrics_are_on(fleet):
    sidecar = await fleet.start(durability="journal")
    await sidecar.subscribe(max_in_flight=CALLS)

    for call in (sidecar.publish, sidecar.take):
        before = await appends(fleet)
        for _ in range(CALLS):
            await call()
        assert await appends(fleet) - before < CALLS
