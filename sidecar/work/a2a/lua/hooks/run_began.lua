-- A question for an A2A caller ends that caller's wait, at whichever sidecar. See `tasks.py` for the labels.
local labels = (...).labels
if not (labels and labels["a2a.question"]) then return end
local client, agent, message = labels["a2a.client"], labels["a2a.agent"], labels["a2a.message"]
if client and agent and message then tx.signal("a2a_question", { client, agent, message }) end
