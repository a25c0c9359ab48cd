-- Which messages of the blobs stream are needed. A reference is "<id>:<size>:<sequence>,<sequence>...", with one owner.
--   blobs          sorted  "<sequence>:<id>" of each kept message, by sequence, until a sweep has passed it
--   dropped_blobs  sorted  the same, by when it may be deleted
-- The meta hash has `blobs_swept`, up to which messages that nobody kept are gone, and `blobs_mark` with its `_at`.
-- `blobs_settled` counts the kept messages that a sweep has passed. Only their owners know them, and may be archived.
local DROP_MS, SWEEP_MS = 60 * 1000, 3600 * 1000
local KEPT, DROPPED = tx.key("blobs"), tx.key("dropped_blobs")
local blobs = { KEPT = KEPT, DROPPED = DROPPED, SWEEP_MS = SWEEP_MS }

local function for_each(ref, visit)
  local id, sequences = string.match(ref, "^(%x+):%d+:(.*)$")
  for sequence in string.gmatch(sequences, "%d+") do
    visit(sequence, sequence .. ":" .. id)
  end
end

-- Messages may be written that nobody will keep, so a sweep must come.
function blobs.expect()
  if tx.first("blobs expected") then tx.chore("blobs", "unkept", tx.now + SWEEP_MS) end
end

function blobs.keep(ref)
  for_each(ref, function(sequence, member) redis.call("ZADD", KEPT, sequence, member) end)
  blobs.expect()
end

-- Not at once: a reader may be amid it, and Redis may lose this write.
function blobs.drop(ref)
  for_each(ref, function(sequence, member)
    if redis.call("ZREM", KEPT, member) == 0 and blobs.is_swept(tonumber(sequence)) then
      tx.set("blobs_settled", math.max(tx.number("blobs_settled") - 1, 0))
    end
    redis.call("ZADD", DROPPED, tx.now + DROP_MS, member)
  end)
  if tx.first("blobs dropped") then tx.chore("blobs", "dropped", tx.now + DROP_MS) end
end

function blobs.is_swept(sequence) return sequence <= tx.number("blobs_swept") end

function blobs.is_kept(sequence) return redis.call("ZCOUNT", KEPT, sequence, sequence) > 0 end

return blobs
