-- Take a sidecar's settings for full stores, and say what is due. All work is audited, so the trail shows idleness.
local SAMPLE_MS = 15 * 60 * 1000
local questions, answers = ...
local when_full = use("when_full")
for store, choice in pairs(questions.stores.when_full) do
  if questions.stores.is_first or not when_full.get(store) then when_full.set(store, choice) end
end

local head = redis.call("GET", tx.key("audit_head"))
local position = head and cmsgpack.unpack(head).position or 0
local has_grown = position ~= tx.number("trimmed_position") or tx.meta.full_audit ~= nil
answers.stores = {
  position = position,
  sample = position ~= tx.number("sampled_position") and math.abs(tx.now - tx.number("sampled_at")) >= SAMPLE_MS,
  trail = has_grown and when_full.drops("audit"),
}
