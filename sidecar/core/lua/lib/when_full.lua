-- What the namespace does about a store that nears its limit: "refuse" or "drop_oldest".
-- Keys: meta, fields when_full:STORE
local when_full = {}

function when_full.get(store) return tx.meta["when_full:" .. store] end

function when_full.set(store, choice) tx.set("when_full:" .. store, choice) end

function when_full.drops(store) return when_full.get(store) == "drop_oldest" end

function when_full.dropping()
  local stores = {}
  for _, store in ipairs({ "log", "audit", "artifacts" }) do
    if when_full.drops(store) then table.insert(stores, store) end
  end
  return stores
end

return when_full
