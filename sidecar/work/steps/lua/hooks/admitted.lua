-- A retried dead letter, or a task that is queued again, has the steps that it had before.
local sub, pointer = ...
if pointer.origin or (pointer.generation and use("run").get(pointer.run).has_work) then
  use("work").take_up(sub, pointer)
end
