return tx.ask("erasure_leftovers")
