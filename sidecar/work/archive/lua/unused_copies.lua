-- Which messages no run needs. A sequence alone does not tell: NATS uses it again after a loss or a restore.
-- Arguments: messages, each {sequence, created, token (both from its header), dropped (the token that was dropped)}
-- Result:    their sequences
local archive, stubs, unused = use("archive"), use("stubs"), {}
for _, message in ipairs(args.messages) do
  local id = stubs.id_at(message.created)
  local run = id and use("run").get(id)
  local stub = run and run.archived and run.archived.stub or stubs.at(message.created)
  if not (stub and stub.token == message.token) then
    local open_ms = math.ceil(message.token / 1000) + archive.WRITE_MS - tx.now
    if message.token == message.dropped or open_ms <= 0 then
      table.insert(unused, message.sequence)
    else
      -- Its sidecar may be about to report it. The token keeps this entry apart from the one that is being ended.
      archive.drop(message.sequence, message.sequence, message.token, open_ms + archive.DROP_MS)
    end
  end
end
return unused
