-- Find who pays for a call, and set its estimate aside under all their caps or none.
-- Arguments: id, payer (see `Payer`), provider, model, estimate (nil if it has no price), hold_ms, wait_ms,
--            replay = {digest, call} (if `begin_call` may have given it a recording)
-- Result:    {owner, is_held, home (the owner in the region where it must be set aside too)}
--            | {busy (the cap that others' reservations fill)}
--            | {refusal = {detail, fields, notice (for another region)}}
local owners, caps, reservations = use("owners"), use("caps"), use("reservations")
local owner, sub, pointer = owners.of_payer(args.payer)
local line = owner and owners.line_of(owner)
if not line then return end
if owner.region and redis.call("EXISTS", tx.key("released", args.id)) == 1 then return tx.refuse("delivery_lost") end

local over, estimate = caps.over(line, owner.tenant), args.estimate
local replay = pointer and args.replay and { pointer = pointer, digest = args.replay[1], id = args.replay[2] }
local home = line[1] and line[#line].home and use("home_caps").over(line)
if not (over[1] or home) or (replay and tx.ask("was_replayed", replay)) then
  tx.answer_early()
  return { owner = owner }
end
if not estimate then
  local detail = "This call is under a cap, and %s has no price. Give one in the setting 'prices' of the provider %s."
  local what = args.model ~= "" and "the model " .. cjson.encode(args.model) or "it"
  return tx.refuse("unpriced_model", string.format(detail, what, cjson.encode(args.provider)))
end

local function dollars(nanos) return "$" .. string.gsub(string.format("%.9f", nanos / 1e9), "%.?0*$", "") end

local function refusal(cap, is_capped, advice)
  local name = cap.tenant or cap.run.id
  local detail = string.format(
    "This call may cost %s, and the %s %s has spent %s of its max_cost of %s. %s",
    dollars(estimate),
    caps.kind(cap),
    cjson.encode(name),
    dollars(cap.spent),
    dollars(cap.limit) .. (cap.per and " a " .. cap.per or ""),
    advice
  )
  tx.hook("counted", "cap_refusals", 1, caps.kind(cap))
  local notice = owner.region and caps.notice(cap.run)
  return { refusal = { detail = detail, fields = { [caps.kind(cap)] = name, capped = is_capped }, notice = notice } }
end

-- No new period would let such a call through, so it fails like any other, and the tenant's other work goes on.
local last = over[#over]
if last and last.tenant and estimate > last.limit then
  return refusal(last, false, "Ask for fewer output tokens, or raise the cap.")
end

local reached
for _, cap in ipairs(over) do
  if cap.spent + estimate > cap.limit then
    caps.reach(cap, estimate)
    reached = reached or cap
  end
end
if reached then
  if pointer then caps.note_refusal(sub, pointer) end
  return refusal(reached, true, "Its work waits until the cap is raised" .. (reached.per and " or renewed." or "."))
end

local ids = {}
for i, cap in ipairs(over) do
  if cap.spent + reservations.under(cap.id) + estimate > cap.limit then
    reservations.await_room(cap, args.wait_ms)
    return { busy = cap.id }
  end
  ids[i] = cap.id
end
local reservation = { estimate = estimate, caps = ids, owner = owner, provider = args.provider, model = args.model }
reservation.held_at_home = home and args.id
reservations.add(args.id, reservation, args.hold_ms)
return { owner = owner, is_held = true, home = home }
