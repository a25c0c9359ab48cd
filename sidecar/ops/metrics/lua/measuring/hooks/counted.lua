-- For what has no hook of its own: `tx.hook("counted", metric, amount, label, label)`.
use("measures").count(...)
