local id, run = ...
local erasure = use("erasure").in_force(id)
erasure:count("steps")
if run then erasure:note("copies", tx.text(run.created), tx.fence()) end
