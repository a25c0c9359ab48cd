local topic, report = ...
local id = string.match(topic, "^erasure:(.+)")
local erasure = id and use("erasure").get(id)
if erasure and erasure.phase == "done" then report(1000) end
