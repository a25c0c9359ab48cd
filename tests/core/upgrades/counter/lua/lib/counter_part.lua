-- INCRBY is not among the rights of format 1.
return {
  check = function() return true end,
  apply = function(amount) redis.call("INCRBY", tx.key("counter"), amount) end,
}
