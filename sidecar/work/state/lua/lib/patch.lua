-- Applies a patch to the top-level fields of a value. Fields that it does not name keep their bytes.
-- A patch is a list of {operation, field, operand}; an operand is JSON, and for `add` and `remove` a list of JSON.
local json_text, patch_work = use("json_text"), use("patch_work")
local LARGEST_EXACT = 2 ^ 53 - 1
local operations = {}

-- Each is given the field's JSON or nil, and returns its new JSON or nil; or false, and what is wrong.

function operations.merge(_, operand) return operand ~= "null" and operand or nil end

function operations.incr(value, operand, is_exact)
  local number = string.find(value or "0", "^[%d-]") and tonumber(value or "0")
  if not number then return false, "is not a number" end
  local sum = number + tonumber(operand)
  if math.max(math.abs(number), math.abs(sum)) > LARGEST_EXACT then
    return false, "would be too large to count exactly"
  end
  return is_exact and use("exact_sum")(value or "0", operand) or json_text.number(sum)
end

function operations.add(value, operands)
  if string.sub(value or "[", 1, 1) ~= "[" then return false, "is not a list" end
  return use("json_set").add(value or "[]", operands)
end

function operations.remove(value, operands)
  if string.sub(value or "[", 1, 1) ~= "[" then return false, "is not a list" end
  return value and use("json_set").remove(value, operands)
end

local function refuse(step, problem)
  local detail =
    string.format("'%s': the field %s %s. Nothing was changed.", step[1], json_text.quoted(step[2]), problem)
  return tx.refuse("patch_mismatch", detail, { field = step[2] })
end

local function apply(value, steps, is_exact, mismatch)
  patch_work.spend(5 * #steps + #value / 100)
  if string.sub(value, 1, 1) ~= "{" then return mismatch(steps[1], "cannot be in a value that is not an object") end
  local members, named = json_text.members(value), {}
  for _, step in ipairs(steps) do
    named[step[2]] = {}
  end
  for i, text in ipairs(members) do
    local name, start = json_text.name(text)
    local field = named[name]
    if field then
      -- Of two fields with one name the last counts, so the first must not come back when that is removed.
      if field.index then members[field.index] = false end
      field.index, field.opening, field.value = i, string.sub(text, 1, start - 1), string.match(text, "^.*%S", start)
    end
  end

  for _, step in ipairs(steps) do
    local field = named[step[2]]
    local changed, problem = operations[step[1]](field.value, step[3], is_exact)
    if problem then return mismatch(step, problem) end
    field.index, field.opening = field.index or #members + 1, field.opening or json_text.quoted(step[2]) .. ":"
    field.value, members[field.index] = changed, changed and field.opening .. changed or false
  end

  local kept = {}
  for _, text in ipairs(members) do
    kept[#kept + 1] = text or nil
  end
  return "{" .. table.concat(kept, ",") .. "}"
end

-- The new value; or nil, with a refusal; or false, if it is too much work. `patches.py` must give the same results.
-- `is_exact` adds in decimal. `mismatch(step, problem)` takes the refusal's place.
return function(value, steps, is_exact, mismatch)
  return patch_work.attempt(apply, value, steps, is_exact, mismatch or refuse)
end
