local sub, pointer, outcome = ...
local report = use("attempt_report")(sub.name, pointer, outcome == "acked" and pointer.parked and "parked" or outcome)
tx.signal("attempt_traced", report, tx.instance)
pointer.claim.is_traced = true -- a lapsed delivery may end again, and its span must not
