-- Result: every subscription's name, in no order
return use("subscriptions").names()
