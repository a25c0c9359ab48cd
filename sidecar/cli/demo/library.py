"""The demo's question, the documents that it is answered from, and the answer that they must yield."""

from importlib.resources import files

QUESTION = "How should a client retry a failed call?"
DOCUMENTS = ("timeouts", "backoff", "keys", "limits")
ANSWER = [
    "A client should give every call a timeout, and treat silence as a failure. [timeouts]",
    "A client should double its wait before each retry, and add a random delay. [backoff]",
    "Every retry should carry the first call's key, so the server can spot a repeat. [keys]",
    "A client should not retry a call that was refused as invalid. [limits]",
    "After the last retry fails, put the work where a person will see it. [limits]",
]


def read_document(name: str) -> str:
    return (files("sidecar.cli.demo") / "documents" / f"{name}.txt").read_text(encoding="utf-8")
