local request, prefix, is_arriving, give = ...
local journal = use("journal")
journal.attach(request, prefix, is_arriving)
give(journal)
