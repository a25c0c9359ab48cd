-- Arguments: id, cursor (a letter's id)
-- Result:    {cursor}
local AT_ONCE = 200
local erasure, cursor = use("erasure").in_force(args.id), false
local from = "(" .. (args.cursor or "0")
local ids = erasure and redis.call("ZRANGE", tx.key("dead"), from, "+inf", "BYSCORE", "LIMIT", 0, AT_ONCE) or {}
for _, id in tx.in_time(ids) do
  local letter, body = use("dead").get(id)
  cursor = id
  if letter and erasure:covers(use("queue").owner(letter)) then
    erasure:note_artifacts(body and string.match(body, '"artifacts":%b[]'))
    erasure:act(use("dead").remove, letter, "dead.dropped")
    erasure:count("dead_letters")
  end
end
return { cursor = cursor }
