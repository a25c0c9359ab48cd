-- Queue an event from its copy, during a recovery. A task's is refused, since its run is lost.
-- Arguments: name, incarnation, entry (an `Admission`), copy
local queue, sub = use("queue"), use("subscriptions").get(args.name)
if tx.meta.state ~= "recovering" or not sub or sub.incarnation ~= args.incarnation then return false end
if not queue.load(sub.name, args.entry.sequence) then queue.add(sub, args.entry) end
local pointer = queue.load(sub.name, args.entry.sequence)
if pointer and not pointer.copy then use("offloaded").mark(sub, pointer, args.copy) end
return pointer ~= nil
