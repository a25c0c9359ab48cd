-- Tell the regions that have yet to confirm an erasure what it covers, with its runs in pages.
-- Arguments: id, cursor (a rank)
-- Result:    {cursor}
local AT_ONCE = 200
local erasure, from = use("erasure").get(args.id), args.cursor or 0
if erasure.phase ~= "regions" then return { cursor = false } end

local notice = { id = erasure.id, runs = redis.call("ZRANGE", erasure:key("runs"), from, from + AT_ONCE - 1) }
local is_last = #notice.runs < AT_ONCE
if is_last then
  notice.agent = erasure.agent
  -- One that came from a peer passes on only the runs that worked that peer's tasks.
  if not erasure.origin then
    notice.tenant, notice.logged, notice.spaces = erasure.tenant, erasure.logged, erasure.spaces
    notice.began = erasure.began
  end
  erasure.has_told = true
  erasure:save()
  tx.clear_timer("erasure", erasure.id)
end
for _, region in ipairs(erasure.awaits) do
  use("erasure_regions").send(region, notice)
end
return { cursor = not is_last and from + AT_ONCE }
