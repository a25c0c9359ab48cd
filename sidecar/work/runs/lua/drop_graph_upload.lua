-- Serves the timer for an upload that no submission has taken.
-- Arguments: upload (an id)
use("graph_upload").drop(args.upload)
return true
