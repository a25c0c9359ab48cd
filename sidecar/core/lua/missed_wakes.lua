-- Goes on with the topics that a tick had no time for.
-- Arguments: topics, cursor
tx.answer_early()
return use("missed_wakes")(args.topics, args.cursor)
