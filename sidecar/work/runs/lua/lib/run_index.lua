-- Finds runs by label, parent or tenant. A term is the hash of one of those, and a run's `terms` are its own, joined.
-- An entry is a term, a letter for the run's state and its creation fence; `runs` gives the id for that.
-- One large sorted set would take over 100 bytes for each entry. Pages that Redis keeps as listpacks take about 35.
--   runs_index        sorted  the lower bound of each page but the first, whose bound is ""
--   runs_index:BOUND  sorted  the entries from there to the next bound
local TERM_BYTES, PAGE_FULL, PAGE_SPARSE = 12, 120, 30
local LETTERS = { running = "r", done = "d", failed = "f", cancelled = "c" }
local BOUNDS = tx.key("runs_index")
local index = {}

local function term(text) return string.sub(redis.sha1hex(text), 1, TERM_BYTES) end

-- `labels` are "NAME:VALUE". No name is empty or has a line break, so none is taken for a parent or a tenant.
function index.terms(labels, parent, tenant)
  local terms = { parent and term(":" .. parent) or nil }
  if tenant then table.insert(terms, term("\n" .. tenant)) end
  for _, label in ipairs(labels) do
    table.insert(terms, term(label))
  end
  return terms
end

-- For the terms that only an erasure seeks: a run's forks, the children of plain events that name it, and the
-- runs whose steps have copied something.
function index.term_of(kind, name) return term("\n\n" .. kind .. "\n" .. name) end

local function page(bound) return tx.key("runs_index", bound) end

-- `limit` is "[ENTRY" or "(ENTRY".
local function bound_below(limit)
  return redis.call("ZRANGE", BOUNDS, limit, "-", "BYLEX", "REV", "LIMIT", 0, 1)[1] or ""
end

local function put(bound, entries)
  local scored = {}
  for i, entry in ipairs(entries) do
    scored[2 * i - 1], scored[2 * i] = 0, entry
  end
  if entries[1] then redis.call("ZADD", page(bound), unpack(scored)) end
  tx.spend(#entries * 5)
end

local function add(entry)
  local bound = bound_below("[" .. entry)
  put(bound, { entry })
  if redis.call("ZCARD", page(bound)) <= PAGE_FULL then return end
  local upper = redis.call("ZRANGE", page(bound), PAGE_FULL / 2, -1)
  redis.call("ZREMRANGEBYRANK", page(bound), PAGE_FULL / 2, -1)
  redis.call("ZADD", BOUNDS, 0, upper[1])
  put(upper[1], upper)
end

local function remove(entry)
  local bound = bound_below("[" .. entry)
  redis.call("ZREM", page(bound), entry)
  local left = redis.call("ZCARD", page(bound))
  if bound == "" or left >= PAGE_SPARSE then return end
  local previous = bound_below("(" .. bound)
  if left + redis.call("ZCARD", page(previous)) > PAGE_FULL then return end
  put(previous, redis.call("ZRANGE", page(bound), 0, -1))
  redis.call("DEL", page(bound))
  redis.call("ZREM", BOUNDS, bound)
end

-- The archive has entries of its own.
index.add, index.remove = add, remove

-- The first entries with this prefix: at least one if there is any, and at most `count`.
function index.starting_with(prefix, count)
  local from, to = "[" .. prefix, "(" .. prefix .. "\255"
  local entries = redis.call("ZRANGE", page(bound_below(from)), from, to, "BYLEX", "LIMIT", 0, count)
  local bound = not entries[1] and redis.call("ZRANGE", BOUNDS, "(" .. prefix, to, "BYLEX", "LIMIT", 0, 1)[1]
  return bound and redis.call("ZRANGE", page(bound), from, to, "BYLEX", "LIMIT", 0, count) or entries
end

local function entry_of(prefix, fence) return prefix .. string.format("%014x", fence) end

-- File a run under another state. `from` is nil for a new run, and `to` for one that goes.
-- It reads only the run's `terms` and `created`.
function index.move(run, from, to)
  for first = 1, #run.terms, TERM_BYTES do
    local one = string.sub(run.terms, first, first + TERM_BYTES - 1)
    if from then remove(entry_of(one .. LETTERS[from], run.created)) end
    if to then add(entry_of(one .. LETTERS[to], run.created)) end
  end
end

-- Some entries with this prefix, newest first, from the fence `most` on.
local function read_back(prefix, most)
  local limit = "[" .. entry_of(prefix, most)
  local bound = bound_below(limit)
  local entries = redis.call("ZRANGE", page(bound), limit, "[" .. prefix, "BYLEX", "REV")
  if entries[1] or string.sub(bound, 1, #prefix) ~= prefix then return entries end
  return redis.call("ZRANGE", page(bound_below("(" .. bound)), limit, "[" .. prefix, "BYLEX", "REV")
end

local function seeker_of(prefix)
  local entries, at = nil, 1
  return function(most)
    while not entries or entries[1] do
      if not (entries and entries[at]) then
        entries, at = read_back(prefix, most), 1
      else
        local fence = tonumber(string.sub(entries[at], #prefix + 1), 16)
        if fence <= most then return fence end
        at = at + 1
        tx.spend(1)
      end
    end
    return 0
  end
end

-- A function that gives the highest fence up to its argument of a run with this term (and state), or 0.
-- Its argument must never rise.
function index.seeker(one, state)
  local seekers = {}
  for name, letter in pairs(LETTERS) do
    if name == (state or name) then table.insert(seekers, seeker_of(one .. letter)) end
  end
  return function(most)
    local highest = 0
    for _, seek in ipairs(seekers) do
      highest = math.max(highest, seek(most))
    end
    return highest
  end
end

return index
