from sidecar.cli.doctor.examination import examine
from tests.harness.waiting import eventually


async def findings(fleet, **settings):
    return [it for area in await examine(fleet.variables("a", **settings)) for it in area.all]


async def troubles(fleet, **settings):
    """The doctor's warnings and errors, one a line, each after its level."""
    found = [it for it in await findings(fleet, **settings) if it.level in ("warning", "error")]
    assert all(finding.mend for finding in found)
    return "\n".join(f"{finding.level} {finding.says}" for finding in found)


async def until_doctor_says(fleet, text, **settings):
    async def says():
        return text in await troubles(fleet, **settings)

    await eventually(says, 60, interval=0.2)
