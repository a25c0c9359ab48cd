"""A pydantic-ai agent that answers the question on stdin. It streams from the Responses API."""

import asyncio
import os
import sys

from pydantic_ai import Agent

MODEL = os.environ.get("MODEL") or "stand-in"
BOOK = "The quick brown fox jumps over the lazy dog"

agent = Agent(f"openai-responses:{MODEL}")


@agent.tool_plain
def read_page(number: int) -> str:
    """Read a page of the book. The first is 1."""
    return BOOK.split()[number - 1]


async def main():
    async with agent.run_stream(sys.stdin.read()) as reply:
        async for text in reply.stream_text(delta=True):
            print(text, end="", flush=True)
    print()


if __name__ == "__main__":
    asyncio.run(main())
