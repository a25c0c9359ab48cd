-- A region, or this one, has lost writes. A task that is there already is only reported again.
-- Arguments: region
use("remote_tasks").requeue_all(args.region)
return true
