-- Arguments: id, max_cost
-- Result:    {notice (see `home_caps`), regions}, if any region has been sent a task beneath the run
local caps, run = use("caps"), use("run").get(args.id)
if not run then return use("run").not_found(args.id) end
local function news()
  local regions = {}
  for _, region in ipairs(use("regions").peers()) do
    if run.regions and run.regions[region] then table.insert(regions, region) end
  end
  return regions[1] and { notice = caps.notice(run), regions = regions }
end

local before = run.max_cost
if before == args.max_cost then return news() end

run.max_cost = args.max_cost
run:audit("run.cap_changed", { max_cost = args.max_cost / 1e9, previous = before and before / 1e9 })
if run.state == "running" then
  redis.call("ZADD", tx.key("runs", "with_cap"), run.created, run.id)
  if run.capped then run:touch() end
end
if before and args.max_cost > before then caps.lift_run(run) end
caps.save(run)
caps.tell_regions(run)
tx.signal("cap_changed", true)
return news()
