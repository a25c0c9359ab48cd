local after, count, add = ...
for _, name in ipairs(use("tenant_spending").names_after(after, count)) do
  add(name)
end
