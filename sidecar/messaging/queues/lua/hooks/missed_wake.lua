-- On a tick: does a queue that callers wait for have work, although no wake has said so? Or is a watched delivery lost?
local topic, report = ...
local queue = use("queue")
local name = queue.name_in_topic(topic)
local count = name and queue.dispatchable(name) or 0
if count > 0 then report(count) end

local delivery = string.match(topic, "^delivery:(.+)")
if delivery and not use("deliveries").find_current(delivery) then report(1000) end
