-- Have every record copied to JetStream again, since its copy may be among what NATS lost.
tx.set("last_copy", nil)
for _, kind in ipairs(redis.call("SMEMBERS", tx.key("record_kinds"))) do
  for _, name in ipairs(redis.call("HKEYS", tx.key("records", kind))) do
    use("records").mark_uncopied(kind, name)
  end
end
return true
