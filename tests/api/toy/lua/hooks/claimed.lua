redis.call("RPUSH", tx.key("story"), "claimed")
