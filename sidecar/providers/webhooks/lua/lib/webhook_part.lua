-- What a webhook comes to, in the transaction that completes its delivery.
-- Its value is {provider, id, key and news (if it is about a job), payload (JSON, if it is to be announced)}.
local webhook_part = {}

function webhook_part.check() return true end

function webhook_part.apply(reading, ack)
  if reading.news then
    local name = use("job").name(reading.provider, reading.key)
    use("job").tell(name, reading.news)
    tx.hook("job_webhook", name, reading, ack.pointer)
  end
  if not reading.payload then return end
  local attributes = { subject = reading.key, cause = reading.id }
  tx.emit({
    key = "webhook " .. reading.provider .. " " .. reading.id,
    type = "sidecar.webhook." .. reading.provider,
    notice = { time = tx.now, agent = tx.agent, attributes = attributes, data = reading.payload },
  })
end

return webhook_part
