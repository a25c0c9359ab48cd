-- What Python needs for a span about a pointer's latest delivery; see `_Ending`.
return function(subscription, pointer, outcome)
  local claim = pointer.claim or {}
  return {
    subscription = subscription,
    head = pointer.head,
    outcome = outcome,
    now = tx.now,
    id = claim.id,
    attempt = claim.attempt,
    agent = claim.agent,
    since = claim.since,
    has_ended_before = claim.is_traced,
  }
end
