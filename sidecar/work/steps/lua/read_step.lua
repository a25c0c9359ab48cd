-- Arguments: id (of a delivery), name
-- Result:    the step, or nil
local steps = use("step")
local _, pointer = use("deliveries").find_current(args.id)
if not pointer then return tx.refuse("delivery_lost") end
local work = pointer.work and use("work").get(pointer.work)
local step = work and steps.get(work, args.name)
return step and steps.with_result(work, step)
