"""What each kind of agent makes of a delivery. None of this code knows about crashes, replays or caps."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

NOTES = 4  # the rounds of a researcher's loop
REPORT_TOKENS = 1000


class Ask(Protocol):
    def __call__(self, prompt: str, max_tokens: int = 50, is_live: bool = False) -> str:
        """One call to the model. The text of a live one is the run's output."""


class Work(NamedTuple):
    ack: dict[str, Any]
    summary: str  # for the viewer


def plan(delivery: Any, ask: Ask) -> Work:
    """The run is submitted with this one task, whose ack adds all the others."""
    answer = ask(f"List what to research for: {delivery['input']['question']}")
    research = {subject: {"to": RESEARCHER.name, "needs": ["plan"], "data": subject} for subject in answer.split()}
    for subject, region in delivery["input"].get("regions", {}).items():
        research[subject]["region"] = region
    tasks = {**research, "report": {"to": WRITER.name, "needs": list(research)}}
    return Work({"result": [answer], "tasks": tasks}, f"fans out to {', '.join(research)}, and then a report")


def research(delivery: Any, ask: Ask) -> Work:
    notes: list[str] = []
    for number in range(1, NOTES + 1):
        notes.append(ask(f"{delivery['event']['data']}, round {number}\n{''.join(notes[-1:])}"))
    return Work({"result": notes}, f"done, with {len(notes)} notes")


def write(delivery: Any, ask: Ask) -> Work:
    notes = [note for _, found in sorted(delivery["results"].items()) for note in found]
    outline = ask(f"Outline these notes.\n{''.join(notes)}")
    report = ask(f"Write the report.\n{outline}", REPORT_TOKENS, is_live=True)
    return Work({"result": [outline, report]}, f"done, from {len(notes)} notes")


class Role(NamedTuple):
    name: str  # also of its subscription
    work: Callable[[Any, Ask], Work]
    replicas: int


PLANNER = Role("planner", plan, replicas=1)
RESEARCHER = Role("researcher", research, replicas=3)
WRITER = Role("writer", write, replicas=1)
ROLES = {role.name: role for role in (PLANNER, RESEARCHER, WRITER)}
