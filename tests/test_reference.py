import json
import re
import subprocess
import sys

from reference.pages import FOLDER, NOTICE, ROOT


def test_the_generated_pages_are_current():
    """Run `make docs` if this fails."""
    stored = {str(it.relative_to(FOLDER)): it.read_text() for it in FOLDER.rglob("*.md")}
    # In a process of its own, since other tests declare errors and commands.
    script = "import json; from reference.pages import pages; print(json.dumps(pages()))"
    current = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT))

    assert {name: text for name, text in stored.items() if text.startswith(NOTICE)} == current


def test_every_setting_right_and_error_has_a_meaning():
    text = "".join((FOLDER / name).read_text() for name in ("settings.md", "rights.md", "errors.md"))

    assert re.findall(r"(?m)^\| (.*?) \|(?: .*\|)?  \|$", text) == []


def test_the_pages_that_the_source_names_exist():
    search = ["git", "grep", "-hoE", r"docs/[a-z0-9/-]+\.md", "--", "sidecar", "config", "docker", "helm", "chaos"]
    named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())

    assert len(named) > 3
    assert [name for name in named if not (ROOT / name).exists()] == []
