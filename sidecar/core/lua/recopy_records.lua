-- Have every record copied to JetStream again whose copy is among what NATS lost.
tx.set("last_copy", nil)
use("records").compare_copies()
return true
