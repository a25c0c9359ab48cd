-- Takes valid JSON apart as text. Decoding and encoding it would change numbers, key order and empty arrays.
local QUOTE, COLON, COMMA = 34, 58, 44
local OPENS = { [91] = true, [123] = true }
local json_text = {}

local function string_end(text, at)
  while true do
    at = string.find(text, '["\\]', at + 1)
    if string.byte(text, at) == QUOTE then return at end
    at = at + 1
  end
end

local function trim(text)
  local first = string.find(text, "%S")
  return first and string.match(text, ".*%S", first) or ""
end

-- The members of an object or an array, as {text (all of it), value, name (in an object)}.
function json_text.members(text)
  local members, depth, start, colon, at = {}, 1, 2, nil, 1
  while depth > 0 do
    at = string.find(text, depth == 1 and '[%[%]{}",:]' or '[%[%]{}"]', at + 1)
    local byte = string.byte(text, at)
    if byte == QUOTE then
      at = string_end(text, at)
    elseif byte == COLON then
      colon = at
    elseif OPENS[byte] then
      depth = depth + 1
    elseif byte == COMMA or depth == 1 then
      local member =
        { text = string.sub(text, start, at - 1), value = trim(string.sub(text, (colon or start - 1) + 1, at - 1)) }
      member.name = colon and cjson.decode(string.sub(text, start, colon - 1))
      if member.value ~= "" then members[#members + 1] = member end
      start, colon, depth = at + 1, nil, byte == COMMA and 1 or 0
    else
      depth = depth - 1
    end
  end
  return members
end

-- The same text for values that differ only in white space, escapes or the order of fields.
function json_text.identity(value)
  local first = string.sub(value, 1, 1)
  if first == '"' then return cjson.encode(cjson.decode(value)) end
  if first ~= "{" and first ~= "[" then return value end
  local parts = {}
  for i, member in ipairs(json_text.members(value)) do
    parts[i] = (member.name and cjson.encode(member.name) or "") .. json_text.identity(member.value)
  end
  if first == "{" then table.sort(parts) end
  return first .. table.concat(parts, ",") .. "]"
end

-- The shortest text that reads back as this number.
function json_text.number(number)
  if number % 1 == 0 then return tx.text(number) end
  for digits = 15, 17 do
    local text = string.format("%." .. digits .. "g", number)
    if tonumber(text) == number then return text end
  end
end

return json_text
