-- A sidecar is about to store output of a delivery. With `items`, they go as a note, together with their keys' marks.
-- Arguments: id, keep_ms (the stream's retention), items ({{part, key}, ...}; either may be missing)
-- Result:    see `Begun`
local MOST_KEYS = 20000
local deliveries, runs, feeds, works = use("deliveries"), use("run"), use("output_feeds"), use("output_work")
local sub, pointer = deliveries.find_current(args.id)
if not sub or pointer.parked or (pointer.generation and not use("task_of")(pointer)) then
  return tx.refuse("delivery_lost")
end

local head = use("queue").head(pointer)
if not head.run then
  return tx.refuse("invalid_request", "Output belongs to a run, and this delivery's event has no 'run'. Give it one.")
end
local run = runs.get(head.run)
if (run and run.state ~= "running") or (not run and runs.stub(head.run)) then
  return tx.refuse("run_conflict", "The run " .. cjson.encode(head.run) .. " has ended, and takes no more output.")
end
if run and run.tenant and head.tenant and run.tenant ~= head.tenant then
  return tx.refuse("run_conflict", "The run " .. cjson.encode(head.run) .. " is another tenant's than this event.")
end

local work
if run then feeds.open(run) end
if pointer.generation then
  work = works.of_task(run, pointer.task)
else
  if not pointer.has_output then
    pointer.has_output = true
    tx.hook("work_needed", sub, pointer)
    use("queue").save(sub.name, pointer)
  end
  work = works.of_event(pointer, run and run.output.path or feeds.open_id(head.run, args.keep_ms))
end
work:begin(pointer.claim)
if args.items and work:key_count() >= MOST_KEYS then
  return tx.refuse("too_large", "This work has said 20,000 keys, which is the limit. Say the rest without a key.")
end

local last, parts, fresh = work.last, {}, 0
local path, is_speaker = last.path or work.path, (last.speaker or tx.instance) == tx.instance
local is_changed = not last.speaker or not (is_speaker or last.is_shared)
last.speaker, last.is_shared = last.speaker or tx.instance, last.is_shared or not is_speaker or nil
for _, item in ipairs(args.items or {}) do
  if not item.key or work:take_key(item.key) then
    fresh, parts[#parts + 1] = fresh + 1, item.part
  end
end
if is_changed or fresh > 0 then work:save() end
if parts[1] then work:note({ kind = "said", parts = parts, speakers = not is_speaker and { last.speaker } or nil }) end
if is_speaker then feeds.add_speaker(path) end
return {
  path = path,
  fence = last.fence,
  attempt = last.attempt,
  run = work.run,
  task = work.task,
  tenant = work.tenant,
  speaker = last.speaker,
  is_shared = last.is_shared,
  fresh = fresh,
  has_notes = use("output_notes").are_due(path),
}
