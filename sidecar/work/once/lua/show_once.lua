-- Also serves the timer.
-- Arguments: name, with_result
-- Result:    the view
local once = use("once")(args.name)
once:advance()
return once:view(args.with_result)
