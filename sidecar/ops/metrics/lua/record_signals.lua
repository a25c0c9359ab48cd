-- Arguments: a tally; see `tally`
use("tally")(args)
return true
