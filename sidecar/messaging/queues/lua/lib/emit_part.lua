-- The `emit` of an ack. Its value is {entries, ids, held (in the outbox, and before `entries`)}, which Python has checked.
local emit_part = {}

function emit_part.check(value)
  for _, id in ipairs(value.held) do
    if not use("outbox").has(id) then
      return tx.refuse("backend_unavailable", "Redis has lost part of this ack; repeat it.")
    end
  end
  return true
end

function emit_part.apply(value, ack)
  for _, id in ipairs(value.held) do
    use("outbox").release(id)
  end
  for _, entry in ipairs(value.entries) do
    tx.emit(entry)
  end
  ack.reply.emitted = value.ids
end

return emit_part
