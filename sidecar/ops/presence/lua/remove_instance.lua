use("presence").remove(tx.instance)
return true
