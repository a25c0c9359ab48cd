-- Where the spaces that this sidecar follows stand.
local questions, answers = ...
for i, name in ipairs(questions.spaces or {}) do
  answers.spaces = answers.spaces or {}
  local head = use("space")(name).head
  answers.spaces[i] = { name, head.revision, head.stamp }
end
