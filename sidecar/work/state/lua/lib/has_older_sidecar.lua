-- Whether a sidecar is present that reads only format 1.
-- Its scripts know nothing of `empty_spaces`, `staged_values` or `history_age`.
local is_present = tx.ask("sidecar_below_format", 2)
return function() return is_present end
