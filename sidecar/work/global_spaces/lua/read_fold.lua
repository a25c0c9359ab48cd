-- Arguments: space, token, after (an id)
-- Result:    the next patches; nil if the fold is no longer wanted
local key = use("global_folds").key_of(args.space, args.token)
if not key then return nil end
if use("global_folds").has_same_base(key) then return use("global_folds").page(key, args.after) end
key.sharing.record.fold = nil
key.sharing:save()
