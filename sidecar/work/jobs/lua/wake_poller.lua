-- Serves a provider's poll timer.
-- Arguments: provider
tx.clear_timer("polls", args.provider)
use("polls").advance(args.provider)
return true
