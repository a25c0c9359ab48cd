-- Ends the timer `global_spaces`, unless a region has been retired since its handler looked.
-- Arguments: peers (as the last call gave them)
-- Result:    nil if it has ended, else the peers now
local peers = tx.meta.region and table.concat(use("regions").peers(), " ") or ""
if peers ~= args.peers then return peers end
tx.clear_timer("global_spaces", "")
