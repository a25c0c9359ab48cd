-- Takes valid JSON apart as text. Decoding and encoding it would change numbers, key order and empty arrays.
local find, match, sub, byte_at = string.find, string.match, string.sub, string.byte
local QUOTE, COMMA, OPEN_OBJECT = 34, 44, 123
local BALANCED = { [91] = "^%b[]", [OPEN_OBJECT] = "^%b{}" } -- by the byte that opens a container
local spend = use("patch_work").spend
local json_text = {}

function json_text.decode(text)
  spend(1 + #text / 40)
  return cjson.decode(text)
end

local function string_end(text, at)
  local _, last = find(text, '^[^"\\]*"', at + 1)
  if last then return last end
  while true do
    spend(1)
    at = find(text, '["\\]', at + 1)
    if byte_at(text, at) == QUOTE then return at end
    at = at + 1
  end
end

local function decoded(quoted) return find(quoted, "\\", 1, true) and cjson.decode(quoted) or sub(quoted, 2, -2) end

-- Counting brackets is quick, but one inside a string may mislead it. Nil in that case.
local function guess_container_end(text, at)
  local _, last = find(text, BALANCED[byte_at(text, at)], at)
  spend(last and (last - at) / 40 or 0)
  return last and pcall(cjson.decode, sub(text, at, last)) and last or nil
end

local function container_end(text, at)
  local depth = 1
  while depth > 0 do
    spend(1)
    at = find(text, '[%[%]{}"]', at + 1)
    local byte = byte_at(text, at)
    if byte == QUOTE then
      at = string_end(text, at)
    else
      depth = depth + (BALANCED[byte] and 1 or -1)
    end
  end
  return at
end

-- The texts between the commas of an object or an array.
function json_text.members(text)
  if find(text, "^.%s*[%]}]") then return {} end
  local members, start, at, guess = {}, 2, 1, true
  while true do
    spend(2)
    at = find(text, '[%[%]{}",]', at + 1)
    local byte = byte_at(text, at)
    if byte == QUOTE then
      at = string_end(text, at)
    elseif BALANCED[byte] then
      guess = guess and guess_container_end(text, at) -- a wrong guess may read to the end, so there is only one
      at = guess or container_end(text, at)
    else
      members[#members + 1], start = sub(text, start, at - 1), at + 1
      if byte ~= COMMA then return members end
    end
  end
end

-- An object's member: its name, and where its value starts.
function json_text.name(member)
  local first = find(member, '"', 1, true)
  local last = string_end(member, first)
  return decoded(sub(member, first, last)), (find(member, "[^%s:]", last + 1))
end

-- As `cjson.encode`, which would also escape a slash.
function json_text.quoted(text) return (string.gsub(cjson.encode(text), "\\(.)", { ["/"] = "/" })) end

-- Significant digits and a power of ten, worked out on the text, since a double would merge long numbers.
local function number_identity(text)
  spend(#text / 5)
  if find(text, "^-?%d*[1-9]$") then return text end
  local sign, whole, fraction, exponent = match(text, "^(-?)(%d+)%.?(%d*)[eE]?(.*)")
  local digits = match(whole .. fraction, "[1-9].*")
  if not digits then return "0" end
  local significant = match(digits, "^.*[1-9]")
  local power = (tonumber(exponent) or 0) - #fraction + #digits - #significant
  if math.abs(power) > 1e15 then return text end
  return sign .. significant .. (power == 0 and "" or "e" .. tx.text(power))
end

-- A container is known by a short label, so that those around it do not copy its content again.
local labels, label_count = {}, 0

local function label(content)
  if not labels[content] then
    label_count = label_count + 1
    labels[content] = "#" .. label_count
  end
  return labels[content]
end

function json_text.string_identity(content) return #content .. '"' .. content end

-- Of the first value from `at` on, or nil at the end of its container. Also returns where that ends.
local function identity(text, at)
  spend(4)
  at = find(text, "[^%s,:]", at)
  local byte = byte_at(text, at)
  if byte == QUOTE then
    local last = string_end(text, at)
    return json_text.string_identity(decoded(sub(text, at, last))), last
  elseif BALANCED[byte] then
    local parts, part, value = {}, nil, nil
    while true do
      part, at = identity(text, at + 1)
      if not part then break end
      if byte == OPEN_OBJECT then
        value, at = identity(text, at + 1)
        part = part .. value
      end
      parts[#parts + 1] = part
    end
    if byte == OPEN_OBJECT then table.sort(parts) end
    return label(byte .. ":" .. table.concat(parts, ",")), at
  end
  local word = match(text, "^[%w.+-]+", at)
  if not word then return nil, at end
  return find(word, "^%a") and word or number_identity(word), at + #word - 1
end

-- Within a batch, the same text for values that differ only in white space, escapes, the spelling of numbers or the
-- order of fields.
function json_text.identity(value) return (identity(value, 1)) end

-- The shortest text that reads back as this number.
function json_text.number(number)
  if number % 1 == 0 then return tx.text(number) end
  for digits = 15, 17 do
    local text = string.format("%." .. digits .. "g", number)
    if tonumber(text) == number then return text end
  end
end

return json_text
