-- Run each of `args`, a list of commands, as a feature's script would.
-- Result: their answers
local run, answers = redis.call, {}
tx.answer_early()
for index, command in ipairs(args) do
  answers[index] = run(unpack(command))
end
return answers
