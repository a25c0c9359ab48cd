-- Patches that would hold Redis too long are worked out by their sidecar, from the values that `refuse` gives it.
--   patching:SPACE\nKEY  string  the `turn` of the call that does so. Other patches wait, or it might never catch up.
local TURN_MS = 3000
local handover = {}

local function turn_key(write) return tx.key("patching", write.space .. "\n" .. write.key) end

-- Ends the turn that these writes had. False, with a refusal, if another call has one.
function handover.may_patch(writes)
  local is_free = true
  for _, write in ipairs(writes) do
    local turn = write.patch and redis.call("GET", turn_key(write))
    if turn and write.patched and turn == write.patched.turn then
      redis.call("DEL", turn_key(write))
    elseif turn then
      is_free = false
    end
  end
  return is_free or tx.refuse("backend_unavailable", nil, { handover = "waiting" })
end

-- `stored` has each key's version before the first write. Values past `max_bytes` are not needed: that is refused.
function handover.refuse(writes, stored, max_bytes)
  local turn, bases, seen = tx.text(tx.fence()), {}, {}
  for i, write in ipairs(writes) do
    local id = write.space .. "\n" .. write.key
    local version = stored[id]
    bases[i] = { stamp = version.stamp or 0, is_exact = use("space")(write.space).is_global }
    if write.patch then redis.call("SET", turn_key(write), turn, "PX", TURN_MS) end
    if write.patch and not seen[id] and max_bytes >= 0 then
      bases[i].value = version.stamp and use("space")(write.space):value(version) or "{}"
      max_bytes = max_bytes - #bases[i].value
    end
    seen[id] = true
  end
  return tx.refuse("backend_unavailable", nil, { handover = { turn = turn, bases = bases } })
end

return handover
