-- The kind `resync`: the peer asks for a snapshot.
return { apply = function() use("region_links").want_all_snapshots() end }
