"""Tasks that another region works. There, a run of that one task stands in for each."""
