-- Arguments: id, values = {{slot, JSON}, ...}
-- Result:    false while a sidecar is present that would not find them
if use("has_older_sidecar")() then return false end
use("staged_values").add(args.id, args.values)
return true
