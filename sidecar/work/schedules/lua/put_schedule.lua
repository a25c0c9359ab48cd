-- Arguments: name, settings (JSON), timing (differs if the slots do), only_if_absent
-- Result:    {outcome = "created" | "kept" | "changed", schedule}
local before = use("schedule").get(args.name)
if before and (args.only_if_absent or before.record.settings == args.settings) then
  return { outcome = "kept", schedule = before:view() }
end
if tx.full and not before then return tx.refuse("storage_full", tx.full) end

local schedule = before or use("schedule").new(args.name, {})
local record, outcome = schedule.record, before and "changed" or "created"
-- Other times have no past to catch up on.
if record.timing ~= args.timing then schedule.state.cursor = math.max(schedule.state.cursor, tx.now) end
record.settings, record.timing, record.agent = args.settings, args.timing, tx.agent
schedule:redefine("schedule." .. outcome)
return { outcome = outcome, schedule = schedule:view() }
