-- Reopen the namespace, with the log admitted up to the tail that the back-fills reach.
-- Arguments: token, tail, top_key (of the entry there, if the log has it), cause, redis_lost, fence_ceiling
local recovery = use("recovery")
if not recovery.is_current(args.token) then return recovery.superseded() end

redis.call("DEL", tx.key("admitted"), tx.key("audit_head"))
for _, field in ipairs({ "recovery_token", "recovery_plan", "gap_since", "checkpointed", "floor", "full_audit" }) do
  tx.set(field, nil)
end
tx.set("watermark", args.tail)
tx.set("top", args.tail)
tx.set("top_key", args.top_key)
tx.set("top_admitted_at", tx.now)
if args.redis_lost then use("witnesses").note_loss() end
tx.raise_fence(args.fence_ceiling)
tx.set("opened", tx.fence())
tx.set("state", "open")

tx.audit("namespace.recovered", { cause = args.cause })
tx.signal("reopened", true)
return true
