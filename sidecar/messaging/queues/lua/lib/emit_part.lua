-- The `emit` of an ack. Its value is {entries, ids}, which Python has checked.
local emit_part = {}

function emit_part.check() return true end

function emit_part.apply(value, ack)
  for _, entry in ipairs(value.entries) do
    tx.emit(entry)
  end
  ack.reply.emitted = value.ids
end

return emit_part
