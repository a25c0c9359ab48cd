-- What a sidecar must know to work the namespace. It only rises. In the meta hash:
--   format    a number
--   features  the names of those in use that need more than format 1, joined by spaces
local level = {}

function level.features()
  local names = {}
  for name in string.gmatch(tx.meta.features or "", "%S+") do
    table.insert(names, name)
  end
  return names
end

function level.has(name) return string.find(" " .. (tx.meta.features or "") .. " ", " " .. name .. " ", 1, true) end

function level.raise(format, features)
  tx.set("format", math.max(format, tx.number("format")))
  for _, name in ipairs(features) do
    if not level.has(name) then tx.set("features", tx.meta.features and tx.meta.features .. " " .. name or name) end
  end
  tx.spend(math.huge) -- ends the batch, whose other calls would run without the new features' hooks
end

return level
