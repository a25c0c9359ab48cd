-- Run commands, and leave the batch's page of a snapshot only so much work.
-- Arguments: commands, keys, page_work
-- Result:    {types (of the keys), errors}
local types, errors = {}, {}
for _, command in ipairs(args.commands) do
  local has_run, problem = pcall(redis.call, unpack(command))
  if not has_run then table.insert(errors, type(problem) == "table" and problem.err or problem) end
end
for index, key in ipairs(args.keys) do
  types[index] = use("journal").redis.call("TYPE", key).ok
end
tx.finally("shorten the page", function()
  while tx.has_time() do
    tx.spend(10)
  end
  tx.spend(-args.page_work)
end)
return { types = types, errors = errors }
