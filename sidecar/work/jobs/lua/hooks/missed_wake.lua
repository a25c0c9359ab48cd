local topic, report = ...
local provider, name = string.match(topic, "^polls:(.+)"), string.match(topic, "^job:(.+)")
if provider and (use("polls").next_at(provider) or math.huge) <= tx.now then report(1) end
if name then
  local job = use("job").get(name)
  if not job or job.outcome then report(1000) end
end
