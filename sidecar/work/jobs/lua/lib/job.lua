-- A provider's job. Its NAME is "<provider>\n<key>".
--   job:NAME          string  the record: see `Job`
--   job_payload:NAME  string  JSON: what the provider said at its end
--   job_news:NAME     string  the `News` of an end that came before the registration
--   jobs, jobs:open, jobs:ended  sorted  names by creation
--   jobs_due          sorted  names by their deadline, or once they have ended, by when they are forgotten
local polls = use("polls")
local EARLY_NEWS_MS = 26 * 3600 * 1000
local Job, jobs = {}, {}
Job.__index = Job

function jobs.name(provider, key) return provider .. "\n" .. key end

function jobs.get(name)
  local packed = redis.call("GET", tx.key("job", name))
  tx.spend(15)
  return packed and setmetatable(cmsgpack.unpack(packed), Job) or nil
end

function jobs.not_found() return tx.refuse("not_found", "There is no such job; POST /v1/jobs registers one.") end

function Job:save() redis.call("SET", tx.key("job", self.name), cmsgpack.pack(self)) end

function Job:read_payload() return redis.call("GET", tx.key("job_payload", self.name)) or nil end

function Job:audit(action, record)
  record.provider, record.job, record.run, record.task = self.provider, self.id, self.run, self.task
  record.event, record.tenant, record.traceparent = self.cause, self.tenant, self.traceparent
  tx.audit(action, record)
end

-- The key is the job's own, so the log takes an end only once even if Redis loses it and it is found again.
function Job:announce(event_type, occasion, data)
  local attributes =
    { subject = self.id, run = self.run, task = self.task, cause = self.cause, traceparent = self.traceparent }
  attributes.tenant = self.tenant
  local notice = { time = tx.now, agent = self.agent, attributes = attributes, data = data }
  tx.emit({ key = "job " .. occasion .. "\n" .. self.name, type = event_type, notice = notice })
end

-- The `data` of its event, as JSON. The payload keeps its bytes.
function Job:data()
  local payload = self:read_payload()
  local facts = cjson.encode({
    provider = self.provider,
    id = self.id,
    kind = self.kind,
    outcome = self.outcome or cjson.null,
    via = self.via or cjson.null,
    status = self.status or cjson.null,
    failed_items = self.failed_items or cjson.null,
    payload_omitted = self.outcome and self.outcome ~= "timed_out" and not payload or nil,
  })
  return string.sub(facts, 1, -2) .. ',"payload":' .. (payload or "null") .. "}"
end

function Job:due_at(moment)
  redis.call("ZADD", tx.key("jobs_due"), moment, self.name)
  tx.timer("jobs", "", moment)
end

-- `news` is a `News` with an outcome.
function Job:finish(news)
  local parked = self.parked
  self.outcome, self.via, self.failed_items, self.ended_at = news.outcome, news.via, news.failed_items, tx.now
  self.status, self.parked = news.status or self.status, nil
  if news.status then self.trouble = nil end
  if news.payload then redis.call("SET", tx.key("job_payload", self.name), news.payload) end
  polls.cancel(self)
  redis.call("ZREM", tx.key("jobs", "open"), self.name)
  redis.call("ZADD", tx.key("jobs", "ended"), self.created, self.name)
  self:due_at(tx.now + self.keep_ms)
  self:save()
  self:audit("job." .. self.outcome, { via = self.via })
  self:announce(self.type or "sidecar.job." .. self.outcome, "ended", self:data())
  self:wake()
  tx.hook("job_ended", self)
  for _, place in ipairs(parked or {}) do
    use("job_parking").release(self, place)
  end
end

function Job:wake() tx.wake("job:" .. self.name, 1000) end

function Job:hear(news)
  if self.outcome then return end
  -- The poll that an earlier webhook asked for decides, since the job may have ended before this one was sent.
  if self.awaits_poll and news.via == "webhook" then
    news = { via = news.via, status = news.status, needs_poll = true }
  end
  if news.outcome then return self:finish(news) end
  if news.needs_poll then polls.schedule(self, tx.now) end
  if news.via then self.awaits_poll = news.needs_poll end
  self.status = news.status
  self:save()
end

function Job:pass_deadline()
  if self.on_timeout ~= "alert" then return self:finish({ outcome = "timed_out", via = "deadline" }) end
  self.is_overdue = true
  redis.call("ZREM", tx.key("jobs_due"), self.name)
  self:save()
  self:audit("job.overdue", {})
  self:announce("sidecar.job.overdue", "overdue " .. tx.text(self.deadline_ms), self:data())
end

function Job:destroy()
  redis.call("DEL", tx.key("job", self.name), tx.key("job_payload", self.name))
  for _, index in ipairs({ tx.key("jobs"), tx.key("jobs", "ended"), tx.key("jobs_due") }) do
    redis.call("ZREM", index, self.name)
  end
end

-- A webhook's news, which may come before the job is registered.
function jobs.tell(name, news)
  local job = jobs.get(name)
  if job then return job:hear(news) end
  if news.outcome then redis.call("SET", tx.key("job_news", name), cmsgpack.pack(news), "NX", "PX", EARLY_NEWS_MS) end
end

local function create(name, registration)
  local job = setmetatable(registration.usual, Job)
  job.name, job.provider, job.key = name, registration.provider, registration.key
  job.agent, job.created, job.created_at, job.polls = tx.agent, tx.fence(), tx.now, 0
  redis.call("ZADD", tx.key("jobs"), job.created, name)
  redis.call("ZADD", tx.key("jobs", "open"), job.created, name)
  return job
end

-- `registration` is {provider, key, given, usual}: the caller's fields, and those for a new job that it left out.
-- The given ones also change a job that is still open. Returns the job, and whether it is new.
function jobs.register(registration)
  local name = jobs.name(registration.provider, registration.key)
  local known = jobs.get(name)
  if known and known.outcome then return known, false end

  local job = known or create(name, registration)
  local sla_ms, could_be_polled = known and job.sla_ms, job.can_be_polled
  for field, value in pairs(registration.given) do
    job[field] = value
  end
  local deadline_at = job.created_at + job.deadline_ms
  job.is_overdue = job.is_overdue and job.on_timeout == "alert" and deadline_at <= tx.now or nil
  if not job.is_overdue then job:due_at(deadline_at) end
  if job.sla_ms ~= sla_ms or job.can_be_polled ~= could_be_polled then
    polls.schedule(job, job.created_at + job.sla_ms)
  end
  job:save()
  if known then return job, false end

  job:audit("job.registered", { kind = job.kind })
  local early = redis.call("GETDEL", tx.key("job_news", name))
  if early then job:finish(cmsgpack.unpack(early)) end
  return job, true
end

return jobs
