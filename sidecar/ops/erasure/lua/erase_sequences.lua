-- Take out the pointers to entries that are about to leave the log, or else each would become a dead letter. Those
-- that are left by now do not show whose they are: a job's events and webhooks, and what an older release has queued.
-- Arguments: id, sequences (in order), cursor (the last subscription that is done)
-- Result:    {cursor}
local erasure, queue = use("erasure").in_force(args.id), use("queue")
if not erasure then return { cursor = false } end
local is_going, first, last = {}, args.sequences[1], args.sequences[#args.sequences]
for _, sequence in ipairs(args.sequences) do
  is_going[sequence] = true
end

-- False if time has run out.
local function clear(name, offset)
  local from, to = tx.text(first + offset), tx.text(last + offset)
  for _, sequence in ipairs(redis.call("ZRANGE", tx.key("unsettled", name), from, to, "BYSCORE")) do
    local pointer = is_going[tonumber(sequence)] and queue.load(name, sequence)
    if pointer then
      erasure:act(use("deliveries").cancel, use("subscriptions").get(name), pointer)
      erasure:count("deliveries")
      if not tx.has_time() then return false end
    end
  end
  tx.spend(20)
  return true
end

local done = args.cursor or ""
repeat
  local name = redis.call("ZRANGE", tx.key("names", "subscription"), "(" .. done, "+", "BYLEX", "LIMIT", 0, 1)[1]
  if not name then return { cursor = false } end
  if not (clear(name, 0) and clear(name, queue.OFFLOADED)) then break end
  done = name
until not tx.has_time()
return { cursor = done }
