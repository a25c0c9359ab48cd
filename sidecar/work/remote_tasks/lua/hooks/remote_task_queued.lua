-- A sidecar gathers its inputs, which may take many scripts.
local task = ...
local remote = task.now.remote or {}
remote.round, remote.stall, task.now.remote = remote.round or task.run.round, nil, remote
local kind, name = use("remote_tasks").timer_of(task.run.id, task.name)
tx.timer(kind, name, tx.now)
