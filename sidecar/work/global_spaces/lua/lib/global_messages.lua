-- Applies what another region says about a space. `messages.py` has the types.
-- `forbidden` stands for what a region without the right to the space has said.
-- A change `is_relayed` if it is part of a snapshot or a repair. Other regions may lack it too, so news is passed on.
local ids = use("change_ids")
local messages = {}

-- Whether the key was deleted after this change, by a deletion that the sender has missed and whose tombstone has gone.
local function is_forgotten(key, id)
  local is_earlier = ids.covers(key.sharing.record.forgotten, id) or use("past_deletions").after(key, ids.time(id))
  return is_earlier and not key:has(id)
end

-- If the key is gone altogether, the deletion may have been a purge.
local function delete_again(key, id)
  local record = key.record
  key:delete_through(id, key.is_new or record.purged == key:last_id())
end

local function merge_patch(key, patch, region)
  if is_forgotten(key, patch.id) then return delete_again(key, patch.id) end
  if key:has(patch.id) then return end
  key:merge_patch(patch)
  patch.steps = nil
  if patch.is_relayed then key.sharing:send(patch, nil, region) end
end

local function merge_base(key, base, region)
  local sharing, is_idle_deletion = key.sharing, key.is_new and not base.value
  if base.id <= (sharing.record.cleared or "") then return end
  if base.value and is_forgotten(key, base.id) then return delete_again(key, base.id) end
  local may_stand = base.id > key.record.put
  local order, is_news = key:merge_base(base)
  if order < 0 and may_stand then
    -- Patches that are later than the sender's base are folded in here, so its base cannot take the place of this one.
    sharing:send(key:base_message(), not is_news and region or nil)
  elseif is_news and base.is_relayed and not is_idle_deletion then
    sharing:send(key:base_message(), nil, region)
  end
end

local function clear(sharing, id, region)
  local record = sharing.record
  record.cleared, record.cleared_by = id, region
  use("past_deletions").drop_through(sharing, ids.time(id))
  sharing:save()
  if not record.is_on then return end
  -- The walk leaves each key what was written later than the deletion.
  if record.walk or record.clock >= ids.time(id) then
    sharing:start_walk(true)
  else
    sharing:drop_keys()
    if not sharing.space:is_empty() then sharing.space:wipe() end
  end
  sharing:hear(ids.time(id), region)
  sharing:tick() -- so that `progress` tells regions that the deletion has not reached
end

local function not_shared_here(sharing, message, region)
  local was_wanted = (sharing.record.wanted_by or {})[region]
  if message.type == "unshared" and not was_wanted then return end
  sharing:note_wanted(region, message.type ~= "unshared")
  -- A change may have crossed the first answer. If that was lost, the sender's `progress` gets another.
  if message.type == "unshared" or was_wanted and message.check then return end
  sharing:tell(region, { type = "unshared" })
  if not was_wanted then sharing:log_warning(sharing:one_sided(region)) end
end

function messages.apply(message, from)
  local sharing, region = use("sharing")(use("space")(message.space)), from.region
  local record = sharing.record
  if message.type == "forbidden" then return record.is_on or sharing:tell(region, { type = "unshared" }) end
  if (message.cleared or "") > (record.cleared or "") then clear(sharing, message.cleared, region) end
  if not record.is_on then return not_shared_here(sharing, message, region) end

  if message.type == "begin" then return sharing:on_begin(region, message.asks) end
  if message.type == "progress" then return sharing:on_progress(region, message) end
  if message.type == "unshared" then
    if record.peers[region].shares ~= false then sharing:log_warning(sharing:one_sided(region)) end
    record.peers[region] = { shares = false, sent = 0, began_at = tx.now }
    return sharing:tend_soon()
  end

  sharing:count_received(region, message.check)
  sharing:hear(ids.time(message.id), region)
  if message.is_relayed then sharing:tick() end -- its id may be settled already, and the key must not be
  local merge = message.type == "patch" and merge_patch or merge_base
  merge(use("global_key")(sharing, message.key), message, region)
end

return messages
