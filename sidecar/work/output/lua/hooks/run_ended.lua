-- A cancel reaches descendants later, so the text that is held back for them is asked for here.
local run = ...
if not run.output then return end

local feeds = use("output_feeds")
local speakers = feeds.speakers(run.output.path)
feeds.note(run, { kind = "end", state = run.state, round = run.round, ended_at = run.ended_at, speakers = speakers })
