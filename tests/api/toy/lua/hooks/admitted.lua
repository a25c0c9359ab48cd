redis.call("RPUSH", tx.key("story"), "admitted")
