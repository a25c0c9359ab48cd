-- The commands that change nothing, and so need neither a replica's confirmation nor a record in the journal.
return {
  EXISTS = true, GET = true, HEXISTS = true, HGET = true, HGETALL = true, HKEYS = true, HLEN = true, HMGET = true,
  HSTRLEN = true, INFO = true, LINDEX = true, LLEN = true, LRANGE = true, PEXPIRETIME = true, PTTL = true,
  SCAN = true, SCARD = true, SISMEMBER = true, SMEMBERS = true, SRANDMEMBER = true, STRLEN = true, TIME = true,
  ZCARD = true, ZCOUNT = true, ZRANGE = true, ZRANK = true, ZSCORE = true,
}
