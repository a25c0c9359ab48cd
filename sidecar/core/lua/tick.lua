-- Everything that a sidecar reconciles against, in one request.
-- Arguments: topics (that callers wait for at this sidecar), upkeep_ms, questions (for the features' `tick` hooks)
-- Result:    see `Report`
local server = use("server")
local result = {
  watermark = tx.number("watermark"),
  top = tx.number("top"),
  top_is_stored = tx.meta.top_key ~= nil,
  next_timer_ms = server.next_timer_ms(),
  eviction_policy = server.eviction_policy(),
  dispatchable = use("missed_wakes")(args.topics),
  versions = {},
}

local answers = {}
tx.hook("tick", args.questions, answers)
result.answers = next(answers) and answers

for field, version in pairs(tx.meta) do
  local kind = string.match(field, "^version:(.+)")
  if kind then table.insert(result.versions, { kind, version }) end
end

if math.abs(tx.now - tx.number("upkeep_at")) >= args.upkeep_ms then
  tx.set("upkeep_at", tx.now)
  result.upkeep = true
  result.drops_oldest = use("when_full").dropping()
end
tx.answer_early()
return result
