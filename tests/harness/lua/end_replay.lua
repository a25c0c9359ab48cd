-- End a replay short of opening, which would write a term and a notice that the original has not.
-- Result: whether it is through
return use("journal_replay").end_extensions()
