-- Arguments: id; if_done; is_working (this sidecar is at it, so no other need take over yet)
-- Result:    the erasure
local RESUME_MS = 5000
local erasure = use("erasure").get(args.id)
if args.is_working then
  tx.clear_timer("erasure", args.id)
  local has_work = erasure and erasure.phase ~= "done" and not erasure.has_told
  if has_work then tx.timer("erasure", args.id, tx.now + RESUME_MS) end
end
if not erasure then return tx.refuse("not_found", "There is no erasure " .. cjson.encode(args.id) .. ".") end
return (erasure.phase == "done" or not args.if_done) and erasure or nil
