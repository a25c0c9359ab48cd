-- A lease's timer has fired.
-- Arguments: name
tx.clear_timer("lease", args.name)
use("lease")(args.name):advance()
return true
