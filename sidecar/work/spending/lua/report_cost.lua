-- Charge a delivery's work with what its agent has spent elsewhere.
-- Arguments: delivery, provider, model (the label), usage, keep_ms
local owners, usage = use("owners"), use("usage")
local owner = owners.of_payer({ delivery = args.delivery })
local line = owner and owners.line_of(owner)
if not line then return end

args.owner, args.is_reported = owner, true
usage.measure(args.provider, args.usage)
local record = use("deliveries").cause_of(args.delivery)
record.subscription, record.tenant, record.usd = owner.subscription, owner.tenant, args.usage[usage.COST] / 1e9
tx.audit("usage.reported", record)
for _, cap in ipairs(use("charge")(args, line, args.keep_ms)) do
  if cap.spent > cap.limit then use("caps").reach(cap) end
end
return true
