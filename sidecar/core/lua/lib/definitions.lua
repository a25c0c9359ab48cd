-- Records that sidecars also cache. Each change gives the kind a new version, and is signalled to all.
local records = use("records")
local definitions = { get = records.get }

function definitions.version(kind) return tx.meta["version:" .. kind] or "" end

-- Without a text, the definition is removed.
function definitions.put(kind, name, text)
  if text then
    records.put(kind, name, text)
  else
    records.remove(kind, name)
  end
  local previous = definitions.version(kind)
  tx.set("version:" .. kind, tx.fence())
  tx.signal(
    "definition:" .. kind,
    { name = name, text = text, previous = previous, version = definitions.version(kind) }
  )
end

return definitions
