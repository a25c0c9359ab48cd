-- Begin a new namespace, unless another sidecar already has.
-- Arguments: epoch, format
-- Result:    the epoch that counts
if not tx.meta.epoch then
  tx.set("epoch", args.epoch)
  tx.set("format", args.format)
  tx.set("state", "creating")
end
return tx.meta.epoch
