local space = ...
if not tx.meta.region then return end
local sharing = use("sharing")(space)
local record = sharing.record
if record.clock == 0 and not record.is_on then return end -- it has never been shared
if record.is_on then
  record.cleared, record.cleared_by = sharing:id_at(sharing:tick()), nil
  sharing:stop()
end
-- A region that is later sent a change of before must not take the lack of its key for a deletion.
record.heard, record.own, record.forgotten = nil, nil, nil
sharing:drop_keys()
