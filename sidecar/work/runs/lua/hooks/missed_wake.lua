local topic, report = ...
local id = string.match(topic, "^run:(.+)")
if not id then return end
local run = use("run").get(id)
if not run or run.state ~= "running" then report(1000) end
