-- In place of `job_part`. An open job from another trace, as when the proxy got no `traceparent`, ends its span there
-- and goes on in the trace of the delivery that now waits for it.
local job_part = use("job_part")
local traced = { check = job_part.check }

local function trace_of(span) return span and string.sub(span.traceparent, 4, 35) end

function traced.apply(registration, ack)
  local jobs, span = use("job"), registration.usual.span
  local known = jobs.get(jobs.name(registration.provider, registration.key))
  if known and not known.outcome and trace_of(known.span) ~= trace_of(span) then
    use("job_report").span(known)
    span.since = tx.now
    registration.given.span, registration.given.traceparent = span, span.traceparent
  end
  job_part.apply(registration, ack)
end

return traced
