-- Run each of `args.commands`. With `args.deferring`, the writes of one member go through `tx.write`.
-- Result: the answers to the others
local run, answers = redis.call, {}
local WRITES = { HSET = true, HDEL = true, ZADD = true, ZREM = true }
for _, command in ipairs(args.commands) do
  local name, key, first, second = unpack(command)
  if not WRITES[name] then
    answers[#answers + 1] = run(unpack(command))
  elseif not args.deferring then
    run(unpack(command))
  elseif name == "ZADD" then
    tx.write(name, key, second, first)
  else
    tx.write(name, key, first, second)
  end
end
return answers
