"""The reading and criticism that a model would do, by rules that always give the same answer."""

import re
from collections.abc import Callable, Sequence

_FILLERS = {"a", "and", "as", "how", "should", "the"}
_HEDGES = {"maybe", "perhaps", "probably"}
_STEM_LETTERS = 4
_LEAST_SHARED_STEMS = 2
_MOST_WORDS = 25
_MOST_OVERLAP = 0.6


def relevant_sentences(text: str, question: str) -> list[str]:
    sentences = re.split(r"(?<=[.?!]) ", " ".join(text.split()))
    return [it for it in sentences if len(_stems(it) & _stems(question)) >= _LEAST_SHARED_STEMS]


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z']+", text.lower())


def _stems(text: str) -> set[str]:
    return {word[:_STEM_LETTERS] for word in _words(text) if word not in _FILLERS}


def _hedges(sentence: str, _earlier: Sequence[str]) -> bool:
    return not _HEDGES.isdisjoint(_words(sentence))


def _rambles(sentence: str, _earlier: Sequence[str]) -> bool:
    return len(_words(sentence)) > _MOST_WORDS


def _repeats(sentence: str, earlier: Sequence[str]) -> bool:
    own = _stems(sentence)
    return any(len(own & other) / len(own | other) > _MOST_OVERLAP for other in map(_stems, earlier))


# Each says whether a sentence has that fault, given those before it.
FAULTS: dict[str, Callable[[str, Sequence[str]], bool]] = {
    "hedging": _hedges,
    "length": _rambles,
    "repetition": _repeats,
}
