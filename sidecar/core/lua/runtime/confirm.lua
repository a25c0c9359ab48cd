-- Between `tx` and the scripts: finds out whether the sidecar must WAIT for replicas before it uses the reply.
local ask_for_confirmation

if batch.confirm then
  local server, has_written, fence_before = redis, false, tx.meta.fence

  local function noting_writes(command, ...)
    has_written = has_written or not use("reads")[command]
    return server.call(command, ...)
  end
  redis = setmetatable({ call = noting_writes }, { __index = server })

  function ask_for_confirmation()
    -- A tick promises nothing. It is confirmed only if replicas are missing, so that an idle sidecar learns of that.
    local is_routine = batch.confirm.routine and tx.meta.fence == fence_before
    if is_routine and not use("server").has_fewer_replicas(batch.confirm.replicas) then return end
    local writes = tx.number("writes") + ((has_written or next(meta_changes)) and 1 or 0)
    local mark = tx.text(writes) .. " " .. tx.text(tx.number("fence"))
    -- A batch that only reads may show another sidecar's unconfirmed write, such as an item of the outbox.
    if mark == batch.confirm.confirmed and not is_routine then return end
    tx.set("writes", writes) -- also if it is unchanged: WAIT covers only what precedes this connection's last write
    reply.unconfirmed = mark
  end
end
