local format, accept = ...
for _, instance in ipairs(use("presence").alive()) do
  tx.spend(5)
  local formats = instance.formats or { 1 }
  if formats[#formats] < format then return accept() end
end
