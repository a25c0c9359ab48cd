"""A LangGraph agent that answers the question on stdin. It uses chat completions."""

import os
import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

MODEL = os.environ.get("MODEL") or "stand-in"
BOOK = "The quick brown fox jumps over the lazy dog"


def read_page(number: int) -> str:
    """Read a page of the book. The first is 1."""
    return BOOK.split()[number - 1]


if __name__ == "__main__":
    graph = create_agent(ChatOpenAI(model=MODEL), [read_page])
    print(graph.invoke({"messages": [sys.stdin.read()]})["messages"][-1].text)
