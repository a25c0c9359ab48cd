local sub, pointer, outcome = ...
local measures = use("measures")
measures.count("deliveries_ended", 1, sub.name, outcome)
if outcome == "acked" or outcome == "nacked" then
  measures.observe("processing_seconds", math.max(0, tx.now - pointer.claim.since), sub.name)
end
