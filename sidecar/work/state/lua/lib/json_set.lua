-- A JSON list as a set. Members that stay keep their bytes.
-- Taking a list apart in Lua is slow, so the decoder first narrows down which members can matter. Usually none does.
local json_text, spend = use("json_text"), use("patch_work").spend
local CONTAINER = {}
local json_set = {}

-- The same for equal values, and for some unequal ones: containers, and numbers that round to one double.
local function likeness(decoded) return type(decoded) == "table" and CONTAINER or decoded end

-- The identities of the members that may equal an operand, by index; and the members' texts, if those were needed.
local function candidates(list, operands)
  local wanted, found, texts = {}, {}, nil
  for _, operand in ipairs(operands) do
    wanted[likeness(json_text.decode(operand))] = true
  end
  local members = json_text.decode(list)
  spend(#members / 10)
  for i = 1, #members do
    local member = members[i]
    if wanted[member] and type(member) == "string" then
      spend(1)
      found[i] = json_text.string_identity(member)
    elseif wanted[member] or wanted[CONTAINER] and type(member) == "table" then
      texts = texts or json_text.members(list)
      found[i] = json_text.identity(texts[i])
    end
  end
  return found, texts
end

function json_set.add(list, operands)
  local present, added = {}, {}
  for _, identity in pairs((candidates(list, operands))) do
    present[identity] = true
  end
  for _, operand in ipairs(operands) do
    local identity = json_text.identity(operand)
    if not present[identity] then
      added[#added + 1], present[identity] = operand, true
    end
  end
  if #added == 0 then return list end
  local opening = string.find(list, "^%[%s*%]") and "[" or string.sub(list, 1, -2) .. ","
  return opening .. table.concat(added, ",") .. "]"
end

function json_set.remove(list, operands)
  local found, texts = candidates(list, operands)
  if not next(found) then return list end
  local named, kept = {}, {}
  for _, operand in ipairs(operands) do
    named[json_text.identity(operand)] = true
  end
  for i, text in ipairs(texts or json_text.members(list)) do
    if not named[found[i]] then kept[#kept + 1] = text end
  end
  return "[" .. table.concat(kept, ",") .. "]"
end

return json_set
