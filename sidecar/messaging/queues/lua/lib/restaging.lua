-- A subscription has a new layout, so all of its pointers are staged again, a page in each script.
--   restages  hash  name -> {after (the score reached), incarnation, opened}
-- Nothing may be placed before the last page. Every release stops placing at a back-fill's cursor, so the subscription
-- has one meanwhile, below its oldest pointer. No timer moves that cursor; see `subscriptions.backfill_cursor`.
local subscriptions, queue, placing = use("subscriptions"), use("queue"), use("placing")
local AT_ONCE, RESUME_MS = 400, 1000
local restages, backfills = tx.key("restages"), tx.key("backfills")
local restaging = {}

local function stage_page(sub, after)
  local unsettled, staged = tx.key("unsettled", sub.name), {}
  local sequences = redis.call("ZRANGE", unsettled, "(" .. after, "+inf", "BYSCORE", "LIMIT", 0, AT_ONCE + 1)
  for index = 1, math.min(#sequences, AT_ONCE) do
    local pointer = queue.load(sub.name, sequences[index])
    if pointer.layout ~= sub.layout then
      staged[#staged + 1], staged[#staged + 2] = sequences[index], sequences[index]
      if pointer.claim and pointer.claim.state == "claimed" then placing.block(sub, pointer) end
    end
  end
  if #staged > 0 then
    redis.call("ZADD", tx.key("staged", sub.name), unpack(staged))
    redis.call("SADD", tx.key("staging"), sub.name)
  end
  return #sequences > AT_ONCE and redis.call("ZSCORE", unsettled, sequences[AT_ONCE]) or nil
end

-- True if there is more to do.
local function go_on(sub, after)
  local is_backfilling = subscriptions.backfill_cursor(sub.name) ~= nil
  after = stage_page(sub, after)
  if not after then
    if not is_backfilling then redis.call("HDEL", backfills, sub.name) end
    redis.call("HDEL", restages, sub.name)
    placing.resume(sub.name)
    return false
  end
  -- After a recovery, the cursor is a real back-fill's.
  local opened = not is_backfilling and tx.meta.opened or nil
  if opened then redis.call("HSET", backfills, sub.name, queue.finished_through(sub.name)) end
  local state = { after = after, incarnation = sub.incarnation, opened = opened }
  redis.call("HSET", restages, sub.name, cmsgpack.pack(state))
  tx.timer("restage", sub.name, tx.now + RESUME_MS)
  return true
end

-- There is one cursor, so more than a page must wait for the end of a back-fill.
function restaging.can_begin(name)
  return not subscriptions.backfill_cursor(name) or redis.call("ZCARD", tx.key("unsettled", name)) <= AT_ONCE
end

function restaging.begin(sub)
  redis.call("UNLINK", tx.key("lanes", sub.name), tx.key("delayed", sub.name))
  use("ready").clear(sub.name)
  return go_on(sub, 0)
end

function restaging.resume(name)
  local state = subscriptions.restage_of(name)
  tx.clear_timer("restage", name)
  if state then return go_on(subscriptions.get(name), state.after) end
  redis.call("HDEL", restages, name)
  return false
end

return restaging
