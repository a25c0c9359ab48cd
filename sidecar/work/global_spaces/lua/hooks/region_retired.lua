tx.timer("global_spaces", "", tx.now)
