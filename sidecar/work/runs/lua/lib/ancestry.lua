-- A run and those whose caps it may be under, nearest first.
local runs = use("run")

-- A run that a plain event's work has started has no parent run, but stays under the cap of the run of that event.
-- The second result is the stub of one that is archived.
local function above(run)
  local id = run.parent and (run.parent.run or run.cap_above)
  local found = id and runs.get(id)
  local stub = id and not found and runs.stub(id)
  -- A later run may have taken the id.
  if stub and stub.created < run.created then return nil, stub end
  return found and found.created < run.created and found or nil
end

-- As far as it is in Redis; and the stub at which it breaks off, if any.
return function(run)
  local line, stub = {}, nil
  while run do
    line[#line + 1] = run
    run, stub = above(run)
  end
  tx.spend(#line * 3)
  return line, stub
end
