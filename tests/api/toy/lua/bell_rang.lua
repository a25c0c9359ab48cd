-- Arguments: name
tx.clear_timer("bell", args.name)
tx.announce("sidecar.bell.rang", { subject = args.name }, { bell = args.name })
return true
