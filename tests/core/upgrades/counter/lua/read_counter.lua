return tonumber(redis.call("GET", tx.key("counter"))) or 0
