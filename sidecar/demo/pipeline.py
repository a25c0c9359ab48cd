"""The work: each text is split into words, the words are counted, and the count is written up."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple


class Text(NamedTuple):
    body: str
    summary: str  # what the pipeline must arrive at


TEXTS = {
    "hamlet": Text("To be, or not to be, that is the question.", "10 words, 'to' 2 times"),
    "dickens": Text("It was the best of times, it was the worst of times.", "12 words, 'it' 2 times"),
    "stein": Text("Rose is a rose is a rose is a rose.", "10 words, 'rose' 4 times"),
    "lincoln": Text("Government of the people, by the people, for the people.", "10 words, 'the' 3 times"),
    "mariner": Text("Water, water, every where, nor any drop to drink.", "9 words, 'water' 2 times"),
    "macbeth": Text("Tomorrow, and tomorrow, and tomorrow.", "5 words, 'tomorrow' 3 times"),
}


def split(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def count(words: list[str]) -> dict[str, int]:
    return Counter(words)


def write_up(counts: dict[str, int]) -> str:
    word, times = Counter(counts).most_common(1)[0]
    return f"{sum(counts.values())} words, '{word}' {times} times"


class Stage(NamedTuple):
    name: str  # of the agent and of its subscription
    takes: str
    emits: str
    work: Callable[[Any], object]
    replicas: int


READER = Stage("reader", "text.submitted", "text.split", split, replicas=1)
COUNTER = Stage("counter", "text.split", "text.counted", count, replicas=2)
WRITER = Stage("writer", "text.counted", "text.summarised", write_up, replicas=2)
STAGES = {stage.name: stage for stage in (READER, COUNTER, WRITER)}
