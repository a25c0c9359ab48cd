-- When each job is polled next. The one that has been due the longest goes first, so none is starved.
--   polls:PROVIDER       sorted  the keys of open jobs, by when they are due
--   polls_held:PROVIDER  string  until when none may be made: the provider's Retry-After, or the poll share's refill
local polls = {}

function polls.cancel(job)
  job.next_poll_at = nil
  redis.call("ZREM", tx.key("polls", job.provider), job.key)
end

function polls.held_until(provider) return tonumber(redis.call("GET", tx.key("polls_held", provider))) or 0 end

function polls.hold(provider, moment)
  if moment <= math.max(tx.now, polls.held_until(provider)) then return end
  redis.call("SET", tx.key("polls_held", provider), tx.text(moment), "PX", tx.text(moment - tx.now))
end

-- When the next poll may be made, or nil if no job needs one.
function polls.next_at(provider)
  local first = redis.call("ZRANGE", tx.key("polls", provider), 0, 0, "WITHSCORES")[2]
  return first and math.max(tonumber(first), polls.held_until(provider))
end

-- Any sidecar may get the timer, but only some can poll, so its handler wakes one of those.
local function wake_or_set_timer(provider)
  local due = polls.next_at(provider)
  if due and due <= tx.now then
    tx.wake("polls:" .. provider, 1)
  elseif due then
    tx.timer("polls", provider, due)
  end
end

function polls.advance(provider) tx.finally("polls:" .. provider, wake_or_set_timer, provider) end

function polls.schedule(job, moment)
  if not job.can_be_polled then return polls.cancel(job) end
  job.next_poll_at = moment
  redis.call("ZADD", tx.key("polls", job.provider), moment, job.key)
  polls.advance(job.provider)
end

return polls
