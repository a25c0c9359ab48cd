"""What each kind of agent makes of a delivery."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sidecar.cli.demo.library import read_document
from sidecar.cli.demo.prose import FAULTS, relevant_sentences


class Work(NamedTuple):
    ack: dict[str, Any]
    summary: str  # for the viewer


def plan(delivery: Any) -> Work:
    """The run is submitted with this one task, whose ack adds all the others."""
    documents = delivery["input"]["documents"]
    research = {
        f"read-{name}": {"to": RESEARCHER.name, "needs": ["plan"], "data": {"text": read_document(name)}}
        for name in documents
    }
    reviews = {f"check-{it}": {"to": CRITIC.name, "needs": list(research), "data": {"fault": it}} for it in FAULTS}
    tasks = {**research, **reviews, "edit": {"to": EDITOR.name, "needs": [*research, *reviews]}}
    return Work({"tasks": tasks}, f"adds {len(research)} readings, then {len(reviews)} checks, then an edit")


def research(delivery: Any) -> Work:
    sentences = relevant_sentences(delivery["event"]["data"]["text"], delivery["input"]["question"])
    return Work({"result": sentences}, f"finds {len(sentences)} sentences on the question")


def criticise(delivery: Any) -> Work:
    has_fault = FAULTS[delivery["event"]["data"]["fault"]]
    sentences = [sentence for sentence, _ in _findings(delivery)]
    objections = [index for index, sentence in enumerate(sentences) if has_fault(sentence, sentences[:index])]
    return Work({"result": objections}, f"objects to {len(objections)} of {len(sentences)} sentences")


def edit(delivery: Any) -> Work:
    struck = {index for fault in FAULTS for index in delivery["results"][f"check-{fault}"]}
    findings = _findings(delivery)
    answer = [f"{sentence} [{source}]" for index, (sentence, source) in enumerate(findings) if index not in struck]
    return Work({"result": answer}, f"strikes {len(struck)} sentences and keeps {len(answer)}")


def _findings(delivery: Any) -> list[tuple[str, str]]:
    """Each sentence that the researchers found, with its document's name."""
    return [(it, name) for name in delivery["input"]["documents"] for it in delivery["results"][f"read-{name}"]]


class Role(NamedTuple):
    name: str  # also of its subscription
    work: Callable[[Any], Work]
    replicas: int


PLANNER = Role("planner", plan, replicas=1)
RESEARCHER = Role("researcher", research, replicas=3)
CRITIC = Role("critic", criticise, replicas=3)
EDITOR = Role("editor", edit, replicas=1)
ROLES = {role.name: role for role in (PLANNER, RESEARCHER, CRITIC, EDITOR)}
