-- An ack with a job cancels the open steps like any other. The others stay, since the job may give the work back.
local _, pointer = ...
local work = pointer.work and use("work").get(pointer.work)
if work then use("clearing").cancel_open(work) end
