-- Loading the record starts or stops the sharing.
if tx.meta.region then use("sharing")((...)) end
