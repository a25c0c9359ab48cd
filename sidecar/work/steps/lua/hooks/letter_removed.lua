-- A task's steps follow its run, whatever becomes of its letter.
local letter, is_retried = ...
local work = not letter.generation and use("work").get(letter.work)
if not work then return end

if is_retried then return use("clearing").retried(work, letter.forget) end
redis.call("SREM", tx.key("works", letter.incarnation), work.id)
use("clearing").remove(work)
