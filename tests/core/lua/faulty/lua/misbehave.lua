-- Does a little of everything that a script can ask for, and goes wrong where `args.fault` says.
local function set_wrongly() redis.call("HSET", tx.key("timers"), "a", "b") end
local function defer() tx.finally("broken", set_wrongly) end

local runs = redis.call("HINCRBY", tx.key("runs_of"), args.name, 1)
if args.fault == "step" then tx.finally("outer", defer) end
tx.finally("save:" .. args.name, function() redis.call("SADD", tx.key("saved"), args.name) end)
tx.announce("faulty.ran", { subject = args.name }, { runs = runs })
tx.audit("faulty.ran", { name = args.name })
tx.set("faulty_" .. args.name, runs)
tx.timer("faulty", "", tx.now + 3600000)
if args.fault == "script" then error("on purpose") end
if args.fault == "meta" then tx.set("faulty", {}) end
if args.fault == "reply" then tx.wake("topic", "many") end
if args.fault == "emit" then tx.emit({ type = "x" }) end
return runs
