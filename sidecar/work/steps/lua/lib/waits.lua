-- Steps that wait for an event, a run or a job. News of what they wait for only makes each of them a look: a sidecar
-- then reads the log, the run or the job, and brings back the result, which may be too large for Redis.
--   waits       sorted  "<bucket><work><name>". A bucket is a hash of what is waited for.
--   wait_news   sorted  buckets with news, by a sequence up to which the log has no event for them
--   looks       sorted  "<work><name>", by when a sidecar is to look
--   look_starts sorted  the same for events, by where in the log the look starts
--   wait_shapes hash    shape -> how many steps wait with it. The meta hash has the shapes as `wait_shapes`.
--   work_values:ID      "\2<sequence>" for each event that a step of the work has had;
--                       "\4<id>" -> the step that has had a child with that id of the caller's choosing;
--                       "\3<bucket>" -> "<sequence> <returns>": all of that bucket up to there have been had
-- A shape says what an event's bucket is made from: its type ("=") or those tokens of it that are "=" in a mask such
-- as "=*=>", then "s" for the subject and "r" for the run. The meta hash has the bucket whose news is being passed on
-- as `wait_walk`.
-- An event step has had all its matches up to `after`. It has `through` while the log is to be read up to there.
local steps = use("step")
local WAITS, NEWS, LOOKS, SHAPES = tx.key("waits"), tx.key("wait_news"), tx.key("looks"), tx.key("wait_shapes")
local STARTS = tx.key("look_starts")
local MOST_SHAPES, AT_ONCE, LOOK_MS = 100, 100, 3000
local waits = { LOOKS = LOOKS, LOOK_MS = LOOK_MS }

local function bucket(...) return string.sub(redis.sha1hex(table.concat({ ... }, "\n")), 1, 16) end

local function bucket_of(step)
  if step.type then return bucket(step.type, step.subject or "", step.run or "") end
  return step.job and bucket("", "job", step.job_name) or bucket("", "run", step.child or step.run)
end

local function shape_of(step)
  local tokens = string.gsub(string.gsub(step.type, "[^.*>]+", "="), "%.", "")
  return (string.find(tokens, "[*>]") and tokens or "=") .. (step.subject and "s" or "") .. (step.run and "r" or "")
end

local function count_shape(step, change)
  local shape = shape_of(step)
  local count = redis.call("HINCRBY", SHAPES, shape, change)
  if count == 0 then redis.call("HDEL", SHAPES, shape) end
  if count == 0 or count == change then
    local shapes = table.concat(redis.call("HKEYS", SHAPES), " ")
    tx.set("wait_shapes", shapes ~= "" and shapes or nil)
  end
end

-- True, or a refusal. Each shape is tried on every event.
function waits.has_room_for(filter)
  return redis.call("HEXISTS", SHAPES, shape_of(filter)) == 1
    or redis.call("HLEN", SHAPES) < MOST_SHAPES
    or tx.refuse("too_large", "'event.type': open steps have wildcards in 100 arrangements, which is the limit.")
end

function waits.look_at(work, step, moment)
  redis.call("ZADD", LOOKS, moment, steps.member(work, step))
  if step.type then redis.call("ZADD", STARTS, step.after, steps.member(work, step)) end
  tx.timer("looks", "", moment)
end

function waits.stop_looking(work, step)
  local member = steps.member(work, step)
  if redis.call("ZREM", LOOKS, member) == 1 then redis.call("ZREM", STARTS, member) end
end

-- Report each sequence from which news or a look still needs the log.
function waits.report_needs(report)
  local walk = string.match(tx.meta.wait_walk or "", "^%x+ (%d+)")
  if walk then report(walk + 1) end
  for _, key in ipairs({ NEWS, STARTS }) do
    local after = redis.call("ZRANGE", key, 0, 0, "WITHSCORES")[2]
    if after then report(after + 1) end
  end
end

function waits.join(work, step)
  redis.call("ZADD", WAITS, 0, bucket_of(step) .. steps.member(work, step))
  if not step.type then return end
  count_shape(step, 1)
  local had = redis.call("HGET", work:key("values"), "\3" .. bucket_of(step))
  local sequence, returns = string.match(had or "", "(%d+) (%d+)")
  if tonumber(returns) == (work.returns or 0) then step.after = math.max(step.after, tonumber(sequence)) end
  -- Each event above `top` is yet to be admitted, and will find the step in its bucket.
  local top = tx.number("top")
  step.after, step.through = math.min(step.after, top), top > step.after and top or nil
  step.returns = work.returns
end

function waits.leave(work, step)
  redis.call("ZREM", WAITS, bucket_of(step) .. steps.member(work, step))
  waits.stop_looking(work, step)
  if step.type then count_shape(step, -1) end
  step.through = nil
end

-- Give the event to this step. False if another of the work has had it.
function waits.take(work, step, sequence)
  local values = work:key("values")
  if redis.call("HSETNX", values, "\2" .. tx.text(sequence), "") == 0 then return false end
  redis.call("HSET", values, "\3" .. bucket_of(step), tx.text(sequence) .. " " .. (step.returns or 0))
  step.sequence = sequence
  return true
end

-- A step is forgotten, so a later one may have its event.
function waits.give_back(work, step)
  redis.call("HDEL", work:key("values"), "\2" .. tx.text(step.sequence), "\3" .. bucket_of(step))
  work.returns = (work.returns or 0) + 1
end

local function members(of, after, count)
  return redis.call("ZRANGE", WAITS, "(" .. of .. after, "(" .. of .. "g", "BYLEX", "LIMIT", 0, count)
end

local function tell(of, after)
  if not members(of, "", 1)[1] then return end
  redis.call("ZADD", NEWS, "NX", after, of)
  use("tending").soon()
end

-- `kind` is "run" or "job".
function waits.ended(kind, name) tell(bucket("", kind, name), tx.number("watermark")) end

-- The one pattern of this shape that matches the type, if there is one.
local function pattern_for(mask, event_type)
  if mask == "=" then return event_type end
  if string.sub(event_type, 1, 8) == "sidecar." and string.sub(mask, 1, 1) ~= "=" then return nil end
  local tokens = {}
  for token in string.gmatch(event_type, "[^.]+") do
    local sign = string.sub(mask, #tokens + 1, #tokens + 1)
    if sign == "" then return nil end
    tokens[#tokens + 1] = sign == "=" and token or sign
    if sign == ">" then break end
  end
  return #tokens == #mask and table.concat(tokens, ".") or nil
end

-- Admits come in any order, so an earlier match may be anywhere above the watermark.
function waits.logged(head, watermark)
  for mask, by_subject, by_run in string.gmatch(tx.meta.wait_shapes, "([=*>]+)(s?)(r?)") do
    local subject, run = by_subject == "" and "" or head.subject, by_run == "" and "" or head.run
    local pattern = subject and run and pattern_for(mask, head.type)
    if pattern then tell(bucket(pattern, subject, run), watermark) end
  end
end

-- Whether what the step waits for may have come, although it has not ended yet.
function waits.has_news(work, step)
  return redis.call("ZSCORE", LOOKS, steps.member(work, step))
    or redis.call("ZSCORE", NEWS, bucket_of(step))
    or string.sub(tx.meta.wait_walk or "", 1, 16) == bucket_of(step)
end

local function make_look(member, after)
  local work, step = steps.find_open(member)
  if not work then return end
  local was_looking, opened = step.through or step.is_looking, tx.number("opened")
  if not step.type then
    step.is_looking = (step.is_looking or 0) + 1
  elseif (step.opened or step.began_at * 1000 + 1000) < opened then -- a recovery may have cut the log below `after`
    step.after, step.opened = math.min(step.after, after), opened
  elseif not was_looking then
    step.after = math.max(step.after, after)
  end
  step.through = step.type and tx.number("top")
  if not was_looking then waits.look_at(work, step, tx.now) end
  steps.save(work, step)
end

-- Make looks of the steps that have news, as far as there is time. True if more is left.
function waits.pass_on_news()
  while tx.has_time() do
    local of, after, last = string.match(tx.meta.wait_walk or "", "^(%x+) (%d+) (.*)")
    if not of then
      of, after = unpack(redis.call("ZPOPMIN", NEWS))
      if not of then return false end
    end
    local page, done = members(of, last or "", AT_ONCE), 0
    for index, member in tx.in_time(page) do
      last, done = string.sub(member, 17), index
      make_look(last, tonumber(after))
    end
    local is_through = done == #page and done < AT_ONCE
    tx.set("wait_walk", not is_through and of .. " " .. after .. " " .. last or nil)
  end
  return true
end

-- What a sidecar needs for a look; see `Look`.
function waits.describe(work, step)
  local job = step.job and use("job").get(step.job_name)
  return {
    member = steps.member(work, step),
    step = step,
    job = job and job.outcome and { outcome = job.outcome, data = job:data() } or nil,
  }
end

return waits
