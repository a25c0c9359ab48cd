"""A stand-in, not a model: it says the last message back, a word at a time. Run it under `sidecar work --output`."""

import json
import sys
import time

messages = json.load(sys.stdin)["input"]["messages"]
print(f"Message {len(messages) // 2 + 1} was:", end="", flush=True)
for word in messages[-1]["content"].split():
    time.sleep(0.1)
    print("", word, end="", flush=True)
