-- Adds two JSON numbers in decimal, so that the order of a global space's increments does not matter.
-- One with an exponent, or over 15 digits on either side of its point, is left to `exact_sum` in `patches.py`.
local ONE = 1e15

-- The whole part and the fraction in units of 1 / ONE, each with the number's sign.
local function parts(text)
  local sign, whole, fraction = string.match(text, "^(-?)(%d+)%.?(%d*)$")
  if not whole or #whole > 15 or #fraction > 15 then use("patch_work").spend(math.huge) end
  return tonumber(sign .. whole), tonumber(sign .. fraction .. string.rep("0", 15 - #fraction))
end

return function(value, operand)
  local whole, fraction = parts(value)
  local other_whole, other_fraction = parts(operand)
  whole, fraction = whole + other_whole, fraction + other_fraction
  local carry = fraction >= ONE and 1 or fraction >= 0 and 0 or fraction >= -ONE and -1 or -2
  whole, fraction = whole + carry, fraction - carry * ONE
  if fraction == 0 then return tx.text(whole) end
  local sign = whole < 0 and "-" or ""
  if whole < 0 then
    whole, fraction = -whole - 1, ONE - fraction
  end
  return sign .. tx.text(whole) .. "." .. string.match(string.format("%015d", fraction), "^.*[1-9]")
end
