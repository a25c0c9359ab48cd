local owner, accept = ...
for _, id in ipairs(owner.erasure and { owner.erasure } or use("erasure").ids_in_force()) do
  local erasure = use("erasure").in_force(id)
  if erasure and erasure:covers(owner) then return accept() end
end
