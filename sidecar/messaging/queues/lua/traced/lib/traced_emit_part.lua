-- In place of `emit_part`. Its value also has `spans`: JSON, to hand back.
local emit_part = use("emit_part")
local traced = { check = emit_part.check }

function traced.apply(value, ack)
  emit_part.apply(value, ack)
  tx.signal("emits_traced", value.spans, tx.instance)
end

return traced
