local view = ...
local tenants = use("tenant_spending")
local cap = tenants.cap(view.name)
local per = cap and cap.per or "month"
view.spent, view.capped = tenants.spent(view.name, per), (tenants.is_capped(view.name))
view.period_ends_at = select(2, use("periods")[per](tx.now))
