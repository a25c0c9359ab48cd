-- Why a budget is paused. Beside `paused_until`, its state has
--   pause  {ends_at, fence, causes = {reason = {reason, agent, provider, since, ends_at}}}
-- Each reason keeps its longest cause, so that a 429 does not hide that a person has paused the budget too.
-- An older sidecar changes only `paused_until`. `pause.ends_at` then differs from it, and the causes are unknown.
local REASONS = { "requested", "rate_limited" }
local pause = {}

local function recorded(state)
  return state.pause and state.pause.ends_at == state.paused_until and state.pause or { fence = 0, causes = {} }
end

-- Differs after every call that pauses. Nil while the budget is active.
function pause.id(state)
  if (state.paused_until or 0) <= tx.now then return nil end
  return tx.text(state.paused_until) .. "-" .. tx.text(recorded(state).fence)
end

function pause.causes(state)
  local causes, running = recorded(state).causes, {}
  for _, reason in ipairs(REASONS) do
    if causes[reason] and causes[reason].ends_at > tx.now then table.insert(running, causes[reason]) end
  end
  return running
end

function pause.add(state, reason, provider, ends_at)
  local causes = recorded(state).causes
  if not causes[reason] or causes[reason].ends_at < ends_at then
    causes[reason] = { reason = reason, agent = tx.agent, provider = provider, since = tx.now, ends_at = ends_at }
  end
  state.paused_until = math.max(state.paused_until or 0, ends_at)
  state.pause = { ends_at = state.paused_until, fence = tx.fence(), causes = causes }
end

function pause.clear(state)
  state.paused_until, state.pause = nil, nil
end

return pause
