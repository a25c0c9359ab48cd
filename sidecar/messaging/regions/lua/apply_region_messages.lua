-- Apply a peer's messages and move its cursor, in one step. Without messages and a pack, only read the cursor.
-- Arguments: name, origin; after (the cursor that the sender expects); pack (its id) and first (a position in it);
--            messages ({kind, module, value, fence, refusal}); restarts, is_repeat;
--            later ({pack, at} for each further pack that the messages are from; `at` counts on from `first`)
-- Result:    see `Applied`
local HEARD_MS, RIVAL_MS = 30 * 1000, 120 * 1000
local links, name = use("region_links"), args.name
if not use("regions").has(name) then return links.not_a_peer(name) end
local link = links.read(name)

local silence = tx.now - (tonumber(link.heard_at) or 0)
if link.peer ~= args.origin and silence < RIVAL_MS then
  local detail = "Two regions are named %s: %s has heard from another within two minutes. Give each a name of its own. "
    .. "If this one takes the other's place, stop that, and wait."
  return tx.refuse("invalid_request", string.format(detail, name, tx.meta.region))
end
if silence > HEARD_MS then
  links.set(name, link, "peer", args.origin)
  links.set(name, link, "heard_at", tx.now)
end
if not args.pack or args.after ~= link.cursor then return { cursor = link.cursor, is_stale = true } end

-- A sender that was restored packs again what its backup still had in Redis.
if args.restarts then links.set(name, link, "floor", link.mark) end
local floor, mark = tonumber(link.floor) or 0, tonumber(link.mark) or 0
local from = { region = name, is_repeat = args.is_repeat }
from.outbox_waits = link.outbox and use("outbox").has(link.outbox)
local done, obstacle = 0, nil

local function note_refusal(message)
  local facts = { region = name, kind = message.kind, code = message.refusal.code }
  tx.audit("region.refused", facts)
  facts.detail = message.refusal.detail
  tx.announce("sidecar.region.refused", { subject = name }, facts)
  redis.call("HINCRBY", tx.key("region", name), "refused", 1)
  links.set(name, link, "last_refusal", message.kind .. ": " .. facts.detail)
end

local function apply_all()
  for index, message in tx.in_time(args.messages) do
    if message.refusal then
      note_refusal(message)
      local on_refusal = message.module and use(message.module).on_refusal
      if on_refusal then on_refusal(message.value, message.refusal.detail) end
    elseif message.module and (message.fence or math.huge) > floor then
      -- Redis undoes nothing, so a message that fails halfway must not be applied again.
      local ok, problem = pcall(function() use(message.module).apply(message.value, from) end)
      obstacle = tx.take_refusal()
      if not ok then obstacle = { code = "internal", detail = type(problem) == "table" and problem.err or problem } end
      if obstacle then return end
    end
    done, mark = index, math.max(mark, message.fence or 0)
    tx.spend(10)
  end
end
tx.acting_for("@" .. name, apply_all)
if obstacle and obstacle.code == "internal" then
  note_refusal({ kind = args.messages[done + 1].kind, refusal = obstacle })
  done = done + 1
end

local reached, current = args.first + done, { pack = args.pack, at = 0 }
for _, later in ipairs(args.later) do
  if reached > later.at then current = later end
end
links.set(name, link, "cursor", current.pack .. " " .. tx.text(reached - current.at))
links.set(name, link, "mark", mark)
links.set(name, link, "outbox", tx.outbox() or (from.outbox_waits and link.outbox or nil))
return { cursor = link.cursor, done = done, obstacle = obstacle }
