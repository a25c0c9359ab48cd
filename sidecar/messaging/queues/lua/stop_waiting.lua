-- No caller on a socket of this sidecar waits for the subscription any more.
-- Arguments: name
use("early_claim").unregister(args.name)
tx.answer_early()
return true
