-- An ack part for the tests: adds to a total that must not go below zero.
return {
  check = function(amount)
    if (tonumber(redis.call("GET", tx.key("tally"))) or 0) + amount >= 0 then return true end
    return tx.refuse("overdrawn")
  end,
  apply = function(amount, ack)
    ack.reply.tally = (tonumber(redis.call("GET", tx.key("tally"))) or 0) + amount
    redis.call("SET", tx.key("tally"), ack.reply.tally)
  end,
}
