local feature, format, report = ...

local function obstacle(instance)
  local formats = instance.formats or { 1 }
  if formats[#formats] < format then return "does not read format " .. format end
  local forbidden = instance.features[feature]
  if not forbidden then return "does not have the feature" end
  if #forbidden > 0 then return "has a Redis user that may not run " .. table.concat(forbidden, ", ") end
end

for _, instance in ipairs(use("presence").alive()) do
  local why = instance.id ~= tx.instance and obstacle(instance)
  if why then
    report({ id = instance.id, agent = instance.agent, host = instance.host, version = instance.version }, why)
  end
end
