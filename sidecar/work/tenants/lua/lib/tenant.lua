-- Tenants' settings: definitions of the kind "tenant"; see `TenantSettings`. Those of "*" are the defaults.
local tenant, cache = {}, {}

local function own(name)
  if not cache[name] then
    local text = use("definitions").get("tenant", name)
    cache[name] = text and cjson.decode(text) or {}
  end
  return cache[name]
end

-- Work without a tenant has the name "", and so the defaults.
function tenant.setting(name, field) return own(name)[field] or own("*")[field] end

-- Without a text, it goes back to the defaults.
function tenant.define(name, text)
  cache[name] = nil
  use("definitions").put("tenant", name, text)
end

return tenant
