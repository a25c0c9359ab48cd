-- Go on with a purge that `write_state` began.
-- Arguments: space, key
-- Result:    whether there is more
return use("purge").go_on(use("space")(args.space), args.key)
