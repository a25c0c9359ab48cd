-- Goes on with the topics that a tick had no time for.
-- Arguments: topics, cursor
return use("missed_wakes")(args.topics, args.cursor)
