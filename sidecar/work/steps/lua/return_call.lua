-- A caller did not get the whole of its recording. The next equal request gets it, unless its body is lost.
-- Arguments: id (of the delivery), call, digest, is_lost
local sub, pointer = use("deliveries").find_current(args.id)
local calls = pointer and pointer.work and use("calls").find(use("work").get(pointer.work))
local request = calls and calls:request(args.digest, pointer.claim)
local place = request and calls:place_of(request, args.call)
if not place then return false end

if args.is_lost then
  calls:forget(request.serials[place])
  use("deliveries").audit("call.forgotten", sub, pointer)
else
  table.insert(request.serials, request.used, (table.remove(request.serials, place)))
  request.used = request.used - 1
  calls:put(args.digest, request)
end
return true
