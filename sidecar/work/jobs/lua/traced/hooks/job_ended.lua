local job = ...
use("job_report").span(job)
local early = job.via == "webhook" and redis.call("GETDEL", tx.key("job_webhook", job.name))
if early then use("job_report").webhook(job, cmsgpack.unpack(early)) end
