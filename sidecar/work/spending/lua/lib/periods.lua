-- Days and months in UTC. Each function gives the number of the period that has a time, and when it ends.
local DAY_MS = use("usage").DAY_MS
local periods = {}

function periods.day(at)
  local day = math.floor(at / DAY_MS)
  return day, (day + 1) * DAY_MS
end

local DAYS_BEFORE = { 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334 }

local function leap_years_through(year)
  return math.floor(year / 4) - math.floor(year / 100) + math.floor(year / 400)
end

local function start_of(month)
  local years, in_year = math.floor(month / 12), month % 12
  local leap_days = leap_years_through(in_year >= 2 and 1970 + years or 1969 + years) - leap_years_through(1969)
  return (365 * years + DAYS_BEFORE[in_year + 1] + leap_days) * DAY_MS
end

function periods.month(at)
  local month = math.floor(at / DAY_MS / 30.436875) + 1 -- by the mean length, so never too low
  while start_of(month) > at do
    month = month - 1
  end
  return month, start_of(month + 1)
end

return periods
