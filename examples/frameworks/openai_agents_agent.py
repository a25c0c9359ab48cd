"""An openai-agents agent that answers the question on stdin. It uses the Responses API."""

import os
import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled

set_tracing_disabled(True)  # traces go to OpenAI, with the key, whatever the base URL is

MODEL = os.environ.get("MODEL") or "stand-in"
BOOK = "The quick brown fox jumps over the lazy dog"


@function_tool
def read_page(number: int) -> str:
    """Read a page of the book. The first is 1."""
    return BOOK.split()[number - 1]


agent = Agent(name="reader", model=MODEL, tools=[read_page])

if __name__ == "__main__":
    print(Runner.run_sync(agent, sys.stdin.read()).final_output)
