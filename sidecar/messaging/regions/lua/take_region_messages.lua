-- Drop from a peer's queue what is in a pack by now, note how far things have got, and hand out the next messages.
-- Arguments: name; origin, packed, bytes (of the last pack); kept_from (the bytes of the first); logged, epoch;
--            confirmed (if the caller carries the link); is_lost (JetStream has less than Redis has seen there)
-- Result:    see `Taken`, or nil if it is no peer
local MOST, MOST_BYTES, PACK_MS = 250, 256 * 1024, 2000
local links, name = use("region_links"), args.name
local peer = links.peer(name)
if not peer or peer.retired then return tx.clear_timer("region_pack", name) end
local link, queue = links.read(name), tx.key("region_queue", name)
local function fence_of(item) return tonumber(string.sub(item, 1, 16)) end

local packed = tonumber(link.packed) or 0
if args.packed < packed or args.origin ~= (link.origin or args.origin) then
  if not args.is_lost then return { is_ahead = true } end
  links.resync(name, "JetStream has lost messages that were held for it.")
  links.set(name, link, "confirmed", nil)
elseif args.packed > packed then
  local count, bytes, item = 0, 0, redis.call("LINDEX", queue, 0)
  while item and fence_of(item) <= args.packed and count < 2 * MOST and bytes < 4 * MOST_BYTES do
    count, bytes, packed = count + 1, bytes + #item, fence_of(item)
    item = redis.call("LINDEX", queue, count)
  end
  if count > 0 then
    redis.call("LTRIM", queue, count, -1)
    redis.call("HINCRBY", tx.key("region", name), "queued_bytes", -bytes)
  end
  if item and fence_of(item) <= args.packed then return { is_dropping = true } end
  if packed ~= args.packed then
    tx.raise_fence(args.packed)
    links.resync(name, "Redis has lost writes whose messages had left it.")
  end
end
links.set(name, link, "packed", args.packed)
links.set(name, link, "origin", args.origin)
if args.confirmed then links.set(name, link, "confirmed", args.confirmed) end
if args.epoch ~= link.epoch or args.logged > tonumber(link.logged) then
  links.set(name, link, "logged", args.logged)
  links.set(name, link, "epoch", args.epoch)
end

local confirmed_bytes = link.confirmed and cjson.decode(link.confirmed).bytes or 0
local is_full = args.bytes - math.max(confirmed_bytes, args.kept_from) >= peer.max_bytes
local has_shrunk = (peer.excess or 0) > 0 and args.bytes - args.kept_from <= peer.max_bytes
if is_full ~= (peer.full or false) or has_shrunk then
  peer.full, peer.excess = is_full or nil, not has_shrunk and peer.excess or nil
  links.define(name, peer)
end

local items, bytes = {}, 0
while #items < MOST and bytes < MOST_BYTES do
  local item = redis.call("LINDEX", queue, #items)
  if not item then break end
  items[#items + 1], bytes = item, bytes + #item
end
tx.clear_timer("region_pack", name)
if items[1] then
  tx.chore("region_pack", name, tx.now + PACK_MS)
  if not args.confirmed then tx.signal("region_queued", name, tx.topic("regions")) end -- the carrier has to send these
else
  tx.answer_early() -- nothing leaves, and the chain still says what is packed
end
return { items = items, logged = tonumber(link.logged), confirmed = link.confirmed }
