"""The commands and outputs in examples/README.md, so that the tests run what a reader would."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = ROOT / "examples" / "README.md"


def _blocks(language, page=README):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def _commands(block):
    return [line.partition(" #")[0].strip() for line in block.replace("\\\n", "").splitlines()]


def commands(page):
    return [_commands(block) for block in _blocks("sh", page)]


(RUN_PIPELINE,), PIPELINE_BY_HAND = commands(README)
(PIPELINE_OUTPUT,) = _blocks("text")
AGENTS = dict(zip(["python", "javascript", "go", "shell"], PIPELINE_BY_HAND[1:-1], strict=True))
