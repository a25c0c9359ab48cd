-- The hashes of a graph that is too large for one script. They come ahead of its submission, which renames them.
--   upload_PART:ID  hash  as `run_PART`
local KEPT_MS = 60 * 1000
local PARTS = { "specs", "needs", "dependents", "data", "tasks", "results", "artifacts" }
local upload = {}

local function key(id, part) return tx.key("upload_" .. part, id) end

function upload.add(id, part, fields)
  redis.call("HSET", key(id, part), unpack(fields))
  tx.spend(#fields * 2)
  tx.clear_timer("graph_upload", id)
  tx.chore("graph_upload", id, tx.now + KEPT_MS)
end

-- `counts` has the number of tasks that were sent for each part.
function upload.is_whole(id, counts)
  for part, count in pairs(counts) do
    if redis.call("HLEN", key(id, part)) ~= count then return false end
  end
  return true
end

function upload.give_to(run, id, counts)
  for part in pairs(counts) do
    redis.call("RENAME", key(id, part), run:key(part))
  end
  tx.clear_timer("graph_upload", id)
end

function upload.drop(id)
  for _, part in ipairs(PARTS) do
    redis.call("UNLINK", key(id, part))
  end
  tx.clear_timer("graph_upload", id)
end

return upload
