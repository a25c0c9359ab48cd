local region = ...
for _, erasure in ipairs(use("erasure_regions").awaiting(region)) do
  use("erasure_regions").stop_awaiting(erasure, region)
end
