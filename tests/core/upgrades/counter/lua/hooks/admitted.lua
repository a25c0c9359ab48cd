use("counter_part").apply(1)
