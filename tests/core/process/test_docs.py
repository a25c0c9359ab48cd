import asyncio
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
RECIPES = [
    recipe
    for page in ("events.md", "locks.md", "flow-control.md", "runs.md", "state.md", "schemas.md", "artifacts.md")
    for recipe in re.findall(r"```sh\n([^`]*)```\s+```text\n([^`]*)```", (ROOT / "docs/guides" / page).read_text())
]
assert len(RECIPES) == 11


async def run_shell(script, sidecar):
    """Run lines from the docs against this sidecar, and return what they printed."""
    script = script.replace("localhost:7400", sidecar.url.removeprefix("http://"))
    pipe = asyncio.subprocess.PIPE
    shell = await asyncio.create_subprocess_exec("sh", "-ec", script, stdout=pipe, stderr=pipe)
    output, errors = await shell.communicate()
    assert shell.returncode == 0, errors
    return output.decode()


@pytest.mark.tools
@pytest.mark.parametrize(("script", "output"), RECIPES, ids=range(len(RECIPES)))
async def test_a_recipe_prints_what_its_page_says(sidecar, script, output):
    assert await run_shell(script, sidecar) == output


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in [
        *ROOT.glob("*.md"),
        *(ROOT / "docs").rglob("*.md"),
        *ROOT.glob("examples/*.md"),
        *ROOT.glob("examples/*/*.md"),
    ]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(errors="replace")) if target.exists() else None
            if headings is None or anchor not in [
                "",
                *(re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings),
            ]:
                broken.append((page.name, file, anchor))

    assert broken == []
