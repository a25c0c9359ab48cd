-- Note the checkpoint that was written, and raise the floor to which the log will be purged.
-- Arguments: checkpointed (its digest); floor and version (of the definitions when the floor was worked out)
if args.checkpointed then tx.set("checkpointed", args.checkpointed) end

-- A subscription created since may be back-filling from below the new floor.
if args.floor and args.floor > tx.number("floor") and args.version == use("definitions").version("subscription") then
  tx.set("floor", args.floor)
  tx.set("floor_at", tx.now)
end
return true
