-- End a call's reservation, if it has one, and charge what it has used.
-- Arguments: id, owner or payer, provider, model, usage (nil for a release), keep_ms,
--            confirmed (ids of earlier settlements, which will not be repeated)
-- Result:    whether it changed anything
--   settled:INSTANCE  set     a sidecar's settlements that it may yet repeat
--   estimated:ID      string  the bill for a reservation that ran out, in case its sidecar is alive after all
local owners, reservations, usage = use("owners"), use("reservations"), use("usage")
local settled = tx.key("settled", tx.instance)
if redis.call("SISMEMBER", settled, args.id) == 1 then return false end

local reservation, estimated = reservations.find(args.id)
if not (reservation or estimated or args.usage) then return false end

local owner = (reservation or estimated or args).owner
if not owner then
  -- The money is spent even if the delivery or the run has gone since.
  local payer = args.payer
  local sub, pointer = use("deliveries").find(payer.delivery or "")
  local is_there = sub or (payer.run and not payer.delivery and use("run").is_taken(payer.run))
  owner = { tenant = payer.tenant }
  if is_there then owner = sub and owners.of_work(sub, pointer) or not sub and owners.of_payer({ run = payer.run }) end
end
local line = owner and owners.line_of(owner)
if not line then return end

if args.confirmed and args.confirmed[1] then redis.call("SREM", settled, unpack(args.confirmed)) end
if args.usage then
  redis.call("SADD", settled, args.id)
  redis.call("PEXPIRE", settled, usage.DAY_MS)
  usage.measure(args.provider, args.usage)
end
local bill = { owner = owner, provider = args.provider, model = args.model, usage = args.usage }
reservations.settle(args.id, reservation, estimated, bill, line, args.keep_ms)
return true
