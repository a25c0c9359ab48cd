-- Arguments: upload (an id), part, fields (names and values in turn)
use("graph_upload").add(args.upload, args.part, args.fields)
return true
