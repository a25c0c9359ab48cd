-- Put a record back from its copy in JetStream.
-- Arguments: token, kind, name, text
local recovery = use("recovery")
if not recovery.is_current(args.token) then return recovery.superseded() end

if args.kind ~= "dead" then
  use("definitions").put(args.kind, args.name, args.text)
  tx.hook("definition_restored", args.kind, args.name)
  return true
end

use("records").put(args.kind, args.name, args.text)
local letter, body = use("dead").get(args.name)
use("dead").index(letter, body ~= nil)
if letter.head then recovery.mark_finished(letter.subscription, use("queue").mark(letter)) end
return true
