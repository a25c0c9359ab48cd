-- Dead letters: records of the kind "dead", whose text is a line of JSON (see `Letter`) and then the event.
--   dead, dead:NAME  sorted  ids, which are fences
--   unburied         sorted  by sequence, the ids of those that do not have their copy of the event yet
local records, queue = use("records"), use("queue")
local ANNOUNCEMENT, BURY_MS = "sidecar.delivery.dead", 100
local dead = {}

-- The letter, and its copy of the event if it has one.
function dead.get(id)
  local text = records.get("dead", id)
  if not text then return nil end
  tx.spend(15 + #text / 200) -- its body is copied again, and into the reply
  local line_end = string.find(text, "\n", 1, true)
  if not line_end then return cjson.decode(text) end
  return cjson.decode(string.sub(text, 1, line_end - 1)), string.sub(text, line_end + 1)
end

function dead.index(letter, has_copy)
  redis.call("ZADD", tx.key("dead"), letter.id, letter.id)
  redis.call("ZADD", tx.key("dead", letter.subscription), letter.id, letter.id)
  if not has_copy then
    redis.call("ZADD", tx.key("unburied"), letter.sequence, letter.id)
    tx.chore("bury", "", tx.now + BURY_MS)
  end
end

function dead.create(sub, pointer, reason)
  local head = queue.head(pointer)
  local letter = {
    id = tx.text(tx.fence()),
    subscription = sub.name,
    incarnation = sub.incarnation,
    sequence = pointer.sequence,
    origin = pointer.origin or pointer.sequence,
    key = pointer.key,
    head = pointer.head,
    generation = pointer.generation,
    work = pointer.work,
    attempts = pointer.attempts or 0,
    error = reason,
    died_at = tx.now,
  }
  records.put("dead", letter.id, cjson.encode(letter))
  dead.index(letter, false)
  local holder = pointer.claim and pointer.claim.agent
  queue.audit("delivery.dead", sub.name, pointer, nil, nil, holder ~= tx.actor() and holder)
  tx.hook("died", pointer, letter)

  -- Announcing the death of an announcement could go on for ever.
  if head.type ~= ANNOUNCEMENT then
    local attributes = { subject = sub.name, cause = head.event, traceparent = head.traceparent }
    attributes.run, attributes.task, attributes.tenant = head.run, head.task, head.tenant
    tx.announce(
      ANNOUNCEMENT,
      attributes,
      {
        id = letter.id,
        subscription = sub.name,
        event = head.event,
        type = head.type,
        attempts = letter.attempts,
        error = reason,
      }
    )
  end
end

function dead.remove(letter, action)
  records.remove("dead", letter.id)
  redis.call("ZREM", tx.key("dead"), letter.id)
  redis.call("ZREM", tx.key("dead", letter.subscription), letter.id)
  redis.call("ZREM", tx.key("unburied"), letter.id)
  queue.audit(action, letter.subscription, letter)
  if letter.work then tx.hook("letter_removed", letter, action == "dead.retried") end
end

-- Drop the letters of a deleted subscription, some now and the rest by timer.
function dead.discard(incarnation)
  local doomed = tx.key("discarded", incarnation)
  for _, id in tx.in_time(redis.call("ZRANGE", doomed, 0, 199)) do
    redis.call("ZREM", doomed, id)
    local letter = dead.get(id)
    if letter then dead.remove(letter, "dead.dropped") end
  end
  tx.clear_timer("discard", incarnation)
  if redis.call("EXISTS", doomed) == 1 then tx.chore("discard", incarnation, tx.now) end
end

-- Letters with their copies, as far as `max_bytes` and the script's time reach.
function dead.read(ids, max_bytes)
  local found, bytes = {}, 0
  for _, id in ipairs(ids) do
    local letter, body = dead.get(id)
    if letter then
      letter.body, bytes = body, bytes + (body and #body or 0)
      table.insert(found, letter)
      if bytes >= max_bytes or not tx.has_time() then break end
    end
  end
  return found
end

function dead.not_found() return tx.refuse("not_found", "There is no such dead letter; GET /v1/dead lists them.") end

return dead
