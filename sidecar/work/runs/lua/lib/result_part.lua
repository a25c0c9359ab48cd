-- The `result` of a task's ack. The `ended` hook stores it.
return {
  check = function() return true end,
  apply = function(result, ack) ack.pointer.result = result end,
}
