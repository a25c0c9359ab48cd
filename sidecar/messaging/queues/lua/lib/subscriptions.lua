-- Subscriptions: definitions of the kind "subscription". See `Subscription` for the record's fields.
--   backfills  hash  name -> the sequence that its back-fill has reached
local definitions = use("definitions")
local subscriptions = {}
local cache = {}

-- Settings as a table, in which null is nil.
function subscriptions.rules(settings)
  local rules = cjson.decode(settings)
  for name, value in pairs(rules) do
    if value == cjson.null then rules[name] = nil end
  end
  return rules
end

-- The record, with `name` and the decoded settings as `rules`; or nil.
function subscriptions.get(name)
  if cache[name] == nil then
    local text = definitions.get("subscription", name)
    local sub = text and cjson.decode(text) or false
    if sub then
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

function subscriptions.names() return redis.call("HKEYS", tx.key("records", "subscription")) end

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

function subscriptions.backfill_cursor(name) return tonumber(redis.call("HGET", tx.key("backfills"), name)) end

return subscriptions
