local questions, answers = ...
if not questions.has_ended_runs then return end

local ended = redis.call("EXISTS", tx.key("runs", "done"), tx.key("runs", "failed"), tx.key("runs", "cancelled"))
answers.has_ended_runs = ended > 0 or nil
