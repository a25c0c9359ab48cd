local job = ...
local measures = use("measures")
measures.count("jobs_ended", 1, job.provider, job.via)
if job.via ~= "deadline" then measures.count("completions", 1, job.via == "poll" and "poll" or "push") end
if job.via == "poll" and job.has_webhook then measures.count("watchdog_fires", 1, "lost_webhook") end
