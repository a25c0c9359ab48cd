-- Notices lost writes. A term is the time on one server's history: a restart or a failover begins the next.
-- Fences follow the clock, so new writes would soon hide a loss; each term therefore notes the fence that it found.
--   terms  string  the latest terms, oldest first: {id, server, found (the fence), loss, announced}
-- The meta hash has the current term's `term` and `term_found`. Until a sidecar has noted the server it is 0.
local KEPT = 32
local terms = {}

local packed = redis.call("GET", tx.key("terms"))
local list = packed and cmsgpack.unpack(packed) or { { id = 0, found = 0 } }

local function save() redis.call("SET", tx.key("terms"), cmsgpack.pack(list)) end

local function begin(server)
  local term = { id = math.max(tx.now, list[#list].id + 1), server = server, found = tx.number("fence") }
  table.insert(list, term)
  if #list > KEPT then table.remove(list, 1) end
  tx.set("term", term.id)
  tx.set("term_found", term.found)
  save()
end

-- Begin a term if the server's history is not the current term's. Returns whether it did.
function terms.note_server()
  local server = use("server").history_id()
  if server == list[#list].server then return false end
  begin(server)
  return true
end

-- The write that took this fence is gone. All evidence of one loss leads to the same term, which is announced once.
function terms.lost(fence, evidence)
  local index = #list
  while index > 1 and list[index].found >= fence do
    index = index - 1
  end
  tx.raise_fence(fence)
  use("witnesses").note_loss()
  local term = list[index]
  if term.loss then return end
  use("records").compare_copies()
  term.loss = { kept_until = math.floor(term.found / 1000), lost_at = math.floor(fence / 1000), evidence = evidence }
  save()
  tx.timer("rollback", "", tx.now)
end

-- A rebuild has ended early, since NATS has lost the journal. So all that came after what Redis has now is gone.
function terms.cut_short()
  begin(use("server").history_id())
  terms.lost(tx.fence(), "journal")
end

local function is_lost(id, fence)
  for index, term in ipairs(list) do
    if term.id == id then return fence > (list[index + 1] and list[index + 1].found or tx.number("fence")) end
  end
  return id > list[1].id -- the whole term is gone, unless it is older than all that are kept
end

local function check(seen)
  local opened, id, fence = string.match(seen, "^(%d+) (%d+) (%d+)$")
  -- A recovery since then has said what was lost.
  if not opened or opened ~= tx.meta.opened or not is_lost(tonumber(id), tonumber(fence)) then return end
  if
    tonumber(id) >= list[#list].id
    and tonumber(fence) > tx.number("fence")
    and list[#list].found < tx.number("fence")
  then
    begin(list[#list].server) -- the server's id did not show the change
  end
  terms.lost(tonumber(fence), "sidecar")
end

-- Runs before the first script on each connection. `seen` is the sidecar's last `reply.seen`, and `deadline` is the
-- batch's, which is still on the clock of the server that it last heard from.
function terms.arrive(seen, deadline)
  local is_new = terms.note_server()
  check(seen)
  if is_new and deadline then tx.raise_fence(deadline * 1000) end
end

-- A fence above those of all writes that are known to be lost, or 0.
function terms.last_loss()
  for index = #list, 1, -1 do
    if list[index].loss then return (math.max(list[index].id, list[index].loss.lost_at) + 1) * 1000 end
  end
  return 0
end

-- The terms whose loss is yet to be announced, which the caller must do.
function terms.take_unannounced()
  local taken = {}
  for _, term in ipairs(list) do
    if term.loss and not term.announced then
      term.announced = true
      table.insert(taken, term)
    end
  end
  if #taken > 0 then save() end
  return taken
end

return terms
