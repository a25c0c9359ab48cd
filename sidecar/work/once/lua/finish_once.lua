-- The claimant reports that the effect happened. It may be late, as long as nobody has retried.
-- Arguments: name, token, result (JSON)
-- Result:    {duplicate} | {refused = the view}
local once = use("once")(args.name)
if once.token ~= args.token then
  tx.no_receipt()
  return { refused = once:view(true) }
end

local is_repeat = once.done_at ~= nil
if not is_repeat then once:finish(args.result) end
once:advance()
return { duplicate = is_repeat }
