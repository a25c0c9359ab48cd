-- Arguments: id, cursor (a letter's id)
-- Result:    {cursor}
local AT_ONCE = 200
local erasure, cursor = use("erasure").in_force(args.id), false

-- A letter that an older release has made has its tenant only in its copy of the event.
local function owner_of(letter, body)
  local owner = use("queue").owner(letter)
  if owner.tenant or not (erasure.tenant and body and string.find(body, '"tenant"', 1, true)) then return owner end
  tx.spend(#body / 20)
  local is_read, event = pcall(cjson.decode, body)
  local tenant = is_read and event.tenant
  if tenant and tenant ~= cjson.null and tenant ~= "" then
    owner.tenant = type(tenant) == "number" and tenant % 1 == 0 and tx.text(tenant) or tostring(tenant)
  end
  return owner
end

local from = "(" .. (args.cursor or "0")
local ids = erasure and redis.call("ZRANGE", tx.key("dead"), from, "+inf", "BYSCORE", "LIMIT", 0, AT_ONCE) or {}
for _, id in tx.in_time(ids) do
  local letter, body = use("dead").get(id)
  cursor = id
  if letter and erasure:covers(owner_of(letter, body)) then
    erasure:note_artifacts(body and string.match(body, '"artifacts":%b[]'))
    erasure:act(use("dead").remove, letter, "dead.dropped")
    erasure:count("dead_letters")
  end
end
return { cursor = cursor }
