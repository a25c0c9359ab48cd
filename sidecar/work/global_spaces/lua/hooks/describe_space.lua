local space, standing = ...
if tx.meta.region then
  local sharing = use("sharing")(space):describe()
  if space.is_global or sharing.warnings[1] then standing.sharing = sharing end
elseif space.is_global then
  local warning = "The space " .. space.name .. " is global, but no sidecar has had the settings region and regions."
  standing.sharing = { regions = {}, settled = true, warnings = { warning } }
end
