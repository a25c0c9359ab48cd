-- Go on dropping a deleted subscription's dead letters.
-- Arguments: incarnation
use("dead").discard(args.incarnation)
return true
