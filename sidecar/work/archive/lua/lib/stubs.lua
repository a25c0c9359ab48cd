-- What Redis keeps of an archived run, beside its id in `runs` and its labels: three entries in `run_index`.
--   ~FENCE...        the stub: {created, state, first, last (its messages), token, expires_at, fingerprint (a part)}
--   }TIME FENCE      by the end of its retention
--   TERM STATE FENCE in place of `runs:STATE`
-- The `token` is a fence that tells one copy's messages from another's. Redis keeps a page of the index compact only
-- while no entry is over 64 bytes.
local index = use("run_index")
local LAYOUT, STATES = ">BI6I6ddc12", { "done", "failed", "cancelled", done = 1, failed = 2, cancelled = 3 }
local stubs = { TERM = "archived    " }

local function hex(number) return string.format("%014x", number) end

function stubs.fingerprint(whole) return string.sub(whole or "------------", 1, 12) end

local function file(stub, change)
  local packed =
    struct.pack(LAYOUT, STATES[stub.state], stub.first, stub.last, stub.token, stub.expires_at, stub.fingerprint)
  change("~" .. hex(stub.created) .. packed)
  change("}" .. hex(stub.expires_at) .. hex(stub.created))
  tx.spend(20)
end

function stubs.add(stub)
  file(stub, index.add)
  index.move({ terms = stubs.TERM, created = stub.created }, nil, stub.state)
  tx.timer("archive", "expired", stub.expires_at)
end

function stubs.remove(stub)
  file(stub, index.remove)
  index.move({ terms = stubs.TERM, created = stub.created }, stub.state, nil)
end

function stubs.at(created, id)
  local prefix = "~" .. hex(created)
  local entry = index.starting_with(prefix, 1)[1]
  if not entry then return nil end
  local state, first, last, token, expires_at, fingerprint = struct.unpack(LAYOUT, entry, #prefix + 1)
  return {
    id = id,
    created = created,
    state = STATES[state],
    first = first,
    last = last,
    token = token,
    expires_at = expires_at,
    fingerprint = fingerprint,
  }
end

function stubs.get(id)
  local created = redis.call("ZSCORE", tx.key("runs"), id)
  return created and stubs.at(tonumber(created), id) or nil
end

-- The id of the run, archived or not, with this creation fence.
function stubs.id_at(created)
  return redis.call("ZRANGE", tx.key("runs"), tx.text(created), tx.text(created), "BYSCORE")[1]
end

-- Some of those whose retention has ended; and if there are none, when the next one's does.
function stubs.expired(most)
  local found = {}
  for _, entry in ipairs(index.starting_with("}", most)) do
    local expires_at, created = tonumber(string.sub(entry, 2, 15), 16), tonumber(string.sub(entry, 16), 16)
    if expires_at > tx.now then return found, expires_at end
    table.insert(found, stubs.at(created, stubs.id_at(created)))
  end
  return found
end

return stubs
