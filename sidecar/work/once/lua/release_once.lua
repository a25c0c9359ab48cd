-- The claimant reports that the effect did not happen.
-- Arguments: name, token
-- Result:    whether that freed the key
local once = use("once")(args.name)
local is_freed = once:is_open_for(args.token)
if is_freed then once:release() end
once:advance()
return is_freed
