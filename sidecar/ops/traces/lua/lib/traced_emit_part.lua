-- In place of `emit_part`. Its value is {emit (that part's value), spans (JSON, to hand back)}.
local emit_part, traced = use("emit_part"), {}

function traced.check(value, ack) return emit_part.check(value.emit, ack) end

function traced.apply(value, ack)
  emit_part.apply(value.emit, ack)
  tx.signal("emits_traced", value.spans, tx.instance)
end

return traced
