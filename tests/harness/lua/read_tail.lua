-- A message with the pieces that follow those of `args.head`, which no sidecar has lived to append.
-- Arguments: head (of the stream's last records), previous (the id of its last message)
local journal = use("journal")
local state, message = journal.state, args.head
assert(state.stored <= message.last and message.last <= state.last, "the stream does not end within the tail")
if message.last == state.last then return nil end
message.pieces = redis.call("LRANGE", journal.TAIL, message.last - state.stored, -1)
message.id, message.previous, message.first, message.last = "tail", args.previous, message.last + 1, state.last
return message
