-- A webhook about a job has been read. If the job is yet to be registered, its trace is not known until then.
local name, reading, pointer = ...
local webhook = { webhook = reading.id, since = pointer.queued_at, now = tx.now, outcome = reading.news.outcome }
local job = use("job").get(name)
if job then return use("job_report").webhook(job, webhook) end

local news_ms = redis.call("PTTL", tx.key("job_news", name))
if webhook.outcome and news_ms > 0 then
  redis.call("SET", tx.key("job_webhook", name), cmsgpack.pack(webhook), "NX", "PX", news_ms)
end
