-- Subscriptions: definitions of the kind "subscription". See `Subscription` for the record's fields.
--   backfills  hash  name -> the sequence that its back-fill has reached
local definitions = use("definitions")
local subscriptions = tx.roomy()
local cache = {}

-- By a subscription's name, the keys that every handoff uses; see `queue` and `ready`.
subscriptions.keys = setmetatable({}, {
  __index = function(known, name)
    known[name] = {
      pointers = tx.key("pointers", name),
      unsettled = tx.key("unsettled", name),
      ready = tx.key("ready", name),
      claimed = tx.key("claimed", name),
    }
    return known[name]
  end,
})

-- Settings as a table, in which null is nil.
function subscriptions.rules(settings)
  local rules, null = cjson.decode(settings), cjson.null
  for name, value in pairs(rules) do
    if value == null then rules[name] = nil end
  end
  return rules
end

-- The record, with `name` and the decoded settings as `rules`; or nil.
function subscriptions.get(name)
  if cache[name] == nil then
    local text = definitions.get("subscription", name)
    local sub = text and cjson.decode(text) or false
    if sub then
      tx.spend(10 + #text / 50)
      sub.name, sub.rules, sub.text = name, subscriptions.rules(sub.settings), text
    end
    cache[name] = sub
  end
  return cache[name] or nil
end

function subscriptions.save(sub)
  local name = sub.name
  cache[name], sub.name, sub.rules, sub.text = nil, nil, nil, nil
  definitions.put("subscription", name, cjson.encode(sub))
  return subscriptions.get(name)
end

function subscriptions.remove(name)
  cache[name] = false
  definitions.put("subscription", name, nil)
end

-- A page of `visit(name, add)` for every subscription.
function subscriptions.page(cursor, visit) return use("pages").of_names(tx.key("names", "subscription"), cursor, visit) end

function subscriptions.not_found(name)
  return tx.refuse("not_found", "There is no subscription " .. cjson.encode(name) .. "; create it with a PUT.")
end

-- Have the log between `after` and the subscription's `live_after` admitted to it.
function subscriptions.start_backfill(sub, after)
  if after < sub.live_after then
    redis.call("HSET", tx.key("backfills"), sub.name, after)
    tx.chore("backfill", sub.name, tx.now + 1000)
  end
end

-- How far its `restaging` has got, if one is under way.
function subscriptions.restage_of(name)
  local packed, sub = redis.call("HGET", tx.key("restages"), name), subscriptions.get(name)
  local state = packed and cmsgpack.unpack(packed)
  if state and sub and state.incarnation == sub.incarnation then return state end
end

-- The sequence above which a back-fill or a `restaging` keeps its pointers from being placed.
function subscriptions.held_at(name) return tonumber(redis.call("HGET", tx.key("backfills"), name)) end

function subscriptions.backfill_cursor(name)
  local cursor = subscriptions.held_at(name)
  local restage = cursor and subscriptions.restage_of(name)
  return not (restage and restage.opened == tx.meta.opened) and cursor or nil
end

return subscriptions
