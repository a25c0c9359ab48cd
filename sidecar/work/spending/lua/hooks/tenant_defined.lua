local name = ...
tx.signal("cap_changed", true)
if name ~= "*" then return use("caps").review_tenant(name) end
tx.set("caps_reviewed", nil)
tx.timer("spending", "tenants", tx.now)
