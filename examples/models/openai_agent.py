"""An agent on the OpenAI SDK, for `sidecar work`. It sums up the run's text, through the proxy and on its budget."""

import json
import os
import sys

import openai

url = os.environ.get("SIDECAR_URL") or "http://127.0.0.1:7400"
client = openai.OpenAI(
    base_url=f"{url}/v1/proxy/openai/v1",
    api_key=os.environ.get("SIDECAR_API_TOKEN") or "unused",  # the provider's key stays in the sidecar
    http_client=openai.DefaultHttpxClient(trust_env=False),  # the sidecar is never behind http_proxy
)

delivery = json.load(sys.stdin)
reply = client.chat.completions.create(
    model=os.environ.get("MODEL") or "stand-in",
    messages=[
        {"role": "system", "content": "Sum up the text in one sentence."},
        {"role": "user", "content": delivery["input"]["text"]},
    ],
    max_completion_tokens=1000,  # reserved from the budget, until the reply tells the real cost
)
if not (summary := reply.choices[0].message.content):
    sys.exit("The model gave no summary.")  # a nack, like any exception
print(json.dumps(summary))
