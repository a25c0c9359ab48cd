-- Where a run's output is, for a reader. That opens the feed of one that is running.
-- Arguments: id
-- Result:    see `Place`
local runs, feeds = use("run"), use("output_feeds")
local run = runs.get(args.id)
local feed = not run and not runs.stub(args.id) and feeds.of_id(args.id)
if not (run or feed) then return runs.not_found(args.id) end

local place = { created = 0, round = 0, state = "running" }
if run then
  if run.state == "running" then feeds.open(run) end
  feed, place = run.output, { created = run.created, round = run.round, state = run.state, ended_at = run.ended_at }
end
if feed then
  place.path, place.after, place.has_notes = feed.path, feed.after, use("output_notes").are_due(feed.path)
end
return place
