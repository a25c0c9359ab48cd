-- Note the copies that have been made, and name the next events to copy: the queue's oldest, for as long as they wait.
-- Arguments: name, floor (from which the log is kept anyway); incarnation and copied = {{sequence, copy}, ...}
-- Result:    {incarnation, sequences}, or nil if there are no more
local AT_ONCE, PAGE_BYTES = 64, 4 * 1024 * 1024
local queue, sub = use("queue"), use("subscriptions").get(args.name)
if not sub or (args.incarnation or sub.incarnation) ~= sub.incarnation then return nil end

for _, copied in ipairs(args.copied or {}) do
  local pointer = queue.load(sub.name, copied[1])
  if pointer then
    use("offloaded").mark(sub, pointer, copied[2])
    queue.audit("event.offloaded", sub.name, pointer)
  end
end

local sequences, bytes = {}, 0
for _, sequence in ipairs(queue.oldest(sub.name, args.floor - 1, AT_ONCE)) do
  local pointer = queue.load(sub.name, sequence)
  if bytes >= PAGE_BYTES or not queue.is_waiting(sub, pointer) then break end
  sequences[#sequences + 1], bytes = pointer.sequence, bytes + pointer.size
end
return sequences[1] and { incarnation = sub.incarnation, sequences = sequences } or nil
