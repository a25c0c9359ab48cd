-- Revisions that a space leaves out, because writes that Redis has lost may have had them.
-- Its head's `gaps` are {from, to}, oldest first: in the history, revision `to + 1` follows `from`.
-- Nobody knows how far lost writes got, so `to` is made from a fence above theirs. It stays below 10^14, from where
-- `cjson` would round it, until 2099.
local SINCE_US, US_PER_REVISION = 1577836800e6, 25
local skips = {}

function skips.before_write(head)
  local to = math.floor((use("witnesses").doubted() - SINCE_US) / US_PER_REVISION)
  if to > head.revision then
    head.gaps = head.gaps or {}
    table.insert(head.gaps, { from = head.revision, to = to })
    head.revision = to
  end
  -- While fences are ahead of the clock they only count, and revisions would overtake the next skip.
  tx.raise_fence(SINCE_US + (head.revision + 1) * US_PER_REVISION)
end

function skips.next_revision(head, revision)
  for _, gap in ipairs(head.gaps or {}) do
    if gap.from <= revision and revision < gap.to then return gap.to + 1 end
  end
  return revision + 1
end

function skips.has_skipped(head, revision)
  return revision > head.floor and skips.next_revision(head, revision - 1) ~= revision
end

function skips.count(head)
  local count = 0
  for _, gap in ipairs(head.gaps or {}) do
    count = count + gap.to - gap.from
  end
  return count
end

-- Trimming has come to a revision that has no version: move it to the end of those.
function skips.trim_past(head)
  local gap = head.gaps and head.gaps[1]
  if gap and head.trimmed > gap.from then
    head.trimmed, head.floor = gap.to, math.max(head.floor, gap.to)
    table.remove(head.gaps, 1)
    if not head.gaps[1] then head.gaps = nil end
  elseif not gap or head.floor <= gap.from then
    head.trimmed = math.max(head.trimmed, head.floor) -- see `Space:disown_if_lost`
  end
end

-- An older sidecar cannot cross a gap, so the stored head shows it a history that begins after the last one.
function skips.pack(head)
  if not head.gaps then return cmsgpack.pack(head) end
  local to, stored = head.gaps[#head.gaps].to, {}
  for field, value in pairs(head) do
    stored[field] = value
  end
  stored.before_gaps = { floor = head.floor, trimmed = head.trimmed }
  stored.floor, stored.trimmed = math.max(head.floor, to), to
  return cmsgpack.pack(stored)
end

function skips.unpack(packed)
  local head = cmsgpack.unpack(packed)
  if not head.gaps then return head end
  local gap, before = head.gaps[#head.gaps], head.before_gaps
  if head.floor == gap.to then head.floor = before.floor end
  -- What an older sidecar has trimmed meanwhile joins the gap.
  gap.to, head.trimmed, head.before_gaps = head.trimmed, before.trimmed, nil
  return head
end

return skips
