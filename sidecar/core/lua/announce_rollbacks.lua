-- Announce, record and count each loss of writes that has been noticed.
-- Result: {{kept_until, lost_at, evidence}, ...}
local losses = {}
for i, term in ipairs(use("terms").take_unannounced()) do
  losses[i] = term.loss
  tx.announce("sidecar.store.rolled_back", { subject = "redis" }, term.loss, "rolled_back " .. tx.text(term.id))
  tx.audit("store.rolled_back", term.loss)
  tx.hook("counted", "rollbacks", 1)
end
tx.clear_timer("rollback", "")
return losses
