-- Arguments: backlogs ({name, tenant (nil for the whole subscription)}), cursor
-- Result:    a page of those that have reached their `max_backlog`
return use("pages").of_list(args.backlogs, args.cursor, function(backlog, add)
  local sub = use("subscriptions").get(backlog.name)
  local limits = sub and (not backlog.tenant and sub.rules or backlog.tenant and sub.rules.fair)
  local limit = limits and tonumber(limits.max_backlog)
  if not limit then return end
  local size = backlog.tenant and use("ready").loads.of(sub.name, backlog.tenant).backlog
  if (size or use("queue").backlog(sub.name)) >= limit then add(backlog) end
end)
