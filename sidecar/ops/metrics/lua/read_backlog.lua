-- Arguments: name
-- Result:    its samples (see `tally`), and one of now
local subscriptions = use("subscriptions")
if not subscriptions.get(args.name) then return subscriptions.not_found(args.name) end
local samples = redis.call("LRANGE", tx.key("backlogs", args.name), 0, -1)
samples[#samples + 1] = tx.text(tx.now) .. " " .. tx.text(use("queue").backlog(args.name))
return samples
