"""A LangGraph agent, for `sidecar work`. It drafts a headline, and shortens it until it fits.

The graph is one agent's inner loop. The run around it is what crosses processes and survives a crash.
"""

import json
import os
import sys
from typing import TypedDict

import langsmith
import openai
from langgraph.graph import END, START, StateGraph

MAX_WORDS = 6

url = os.environ.get("SIDECAR_URL") or "http://127.0.0.1:7400"
client = openai.OpenAI(
    base_url=f"{url}/v1/proxy/openai/v1",
    api_key=os.environ.get("SIDECAR_API_TOKEN") or "unused",
    http_client=openai.DefaultHttpxClient(trust_env=False),  # the sidecar is never behind http_proxy
)


class State(TypedDict, total=False):
    summary: str
    headline: str


def ask(instruction, text):
    messages = [{"role": "system", "content": instruction}, {"role": "user", "content": text}]
    model = os.environ.get("MODEL") or "stand-in"
    reply = client.chat.completions.create(model=model, messages=messages, max_completion_tokens=1000)
    if not (answer := reply.choices[0].message.content):
        raise ValueError("The model gave no headline.")
    return answer


def draft(state: State):
    return {"headline": ask("Write a headline for this.", state["summary"])}


def shorten(state: State):
    return {"headline": ask(f"Shorten this headline to at most {MAX_WORDS} words.", state["headline"])}


def check(state: State):
    return "shorten" if len(state["headline"].split()) > MAX_WORDS else END


graph = StateGraph(State).add_node(draft).add_node(shorten).add_edge(START, "draft")
graph.add_conditional_edges("draft", check).add_conditional_edges("shorten", check)

delivery = json.load(sys.stdin)
with langsmith.tracing_context(enabled=False):  # whatever the environment says, no text goes to LangSmith
    # A model that never gets it short enough ends in an exception, which is a nack.
    state = graph.compile().invoke({"summary": delivery["results"]["summary"]}, {"recursion_limit": 5})
print(json.dumps(state["headline"]))
