-- Applies a patch to the top-level fields of a value. Fields that it does not name keep their bytes.
-- A patch is a list of {operation, field, operand}; an operand is JSON, and for `add` and `remove` a list of JSON.
local json_text = use("json_text")
local LARGEST_EXACT = 2 ^ 53 - 1
local operations = {}

-- Each is given the field's JSON or nil, and returns its new JSON or nil; or false, and what is wrong.

function operations.merge(_, operand) return operand ~= "null" and operand or nil end

function operations.incr(value, operand)
  local number = string.find(value or "0", "^[%d-]") and tonumber(value or "0")
  if not number then return false, "is not a number" end
  local sum = number + tonumber(operand)
  if math.max(math.abs(number), math.abs(sum)) > LARGEST_EXACT then
    return false, "would be too large to count exactly"
  end
  return json_text.number(sum)
end

local function change_set(value, operands, is_adding)
  if not value and not is_adding then return nil end
  if string.sub(value or "[]", 1, 1) ~= "[" then return false, "is not a list" end
  local named, present, kept = {}, {}, {}
  for _, operand in ipairs(operands) do
    named[json_text.identity(operand)] = true
  end
  for _, member in ipairs(json_text.members(value or "[]")) do
    local identity = json_text.identity(member.value)
    present[identity] = true
    if is_adding or not named[identity] then kept[#kept + 1] = member.text end
  end
  for _, operand in ipairs(is_adding and operands or {}) do
    local identity = json_text.identity(operand)
    if not present[identity] then
      kept[#kept + 1], present[identity] = operand, true
    end
  end
  return "[" .. table.concat(kept, ",") .. "]"
end

function operations.add(value, operands) return change_set(value, operands, true) end

function operations.remove(value, operands) return change_set(value, operands, false) end

local function mismatch(step, problem)
  local detail = string.format("'%s': the field %s %s. Nothing was changed.", step[1], cjson.encode(step[2]), problem)
  return tx.refuse("patch_mismatch", detail, { field = step[2] })
end

-- The new value, or a refusal.
return function(value, steps)
  if string.sub(value, 1, 1) ~= "{" then return mismatch(steps[1], "cannot be in a value that is not an object") end
  local members, by_name = json_text.members(value), {}
  for _, member in ipairs(members) do
    -- Of two fields with one name the last counts, so the first must not come back when that is removed.
    member.shadowed, by_name[member.name] = by_name[member.name], member
  end

  for _, step in ipairs(steps) do
    local member = by_name[step[2]]
    local changed, problem = operations[step[1]](member and member.value, step[3])
    if problem then return mismatch(step, problem) end
    if not member then
      member = {}
      members[#members + 1], by_name[step[2]] = member, member
    end
    member.value, member.text = changed, changed and cjson.encode(step[2]) .. ":" .. changed
    while member.shadowed do
      member = member.shadowed
      member.text = nil
    end
  end

  local texts = {}
  for _, member in ipairs(members) do
    texts[#texts + 1] = member.text
  end
  return "{" .. table.concat(texts, ",") .. "}"
end
