-- Arguments: kind, cursor
-- Result:    a page of {name, text}, with the version
local definitions = use("definitions")
local page = use("pages").of_names(
  tx.key("names", args.kind),
  args.cursor,
  function(name, add) add({ name, definitions.get(args.kind, name) }) end
)
page.version = definitions.version(args.kind)
return page
