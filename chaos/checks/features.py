"""Runs, jobs, watches, schemas, artifacts and the audit trail."""

from collections import Counter, defaultdict

from chaos.checks.facts import Facts
from chaos.checks.finding import Finding
from chaos.workload import ADDED_TASKS, TASKS

_LEAST_SKIP = 10_000  # without the journal, revisions skip by more if Redis restarts after a sidecar was killed


def joins(facts: Facts, finding: Finding) -> None:
    """A task starts once, after its needs and with their results; runs end."""
    graph = TASKS | ADDED_TASKS
    attempts = [attempt for attempt in facts.attempts if attempt.subscription == "tasks"]
    starts = defaultdict(set)
    for attempt in attempts:
        starts[attempt.run, attempt.task].add(attempt.sequence)
        spec, name = graph[str(attempt.task)], f"{attempt.run}/{attempt.task}"
        needs = spec.get("needs", [])
        if len(attempt.results.keys() & needs) < spec.get("quorum", len(needs)):
            finding.violated(f"{name} needs {needs}, and started with {list(attempt.results)}")
        for need, fence in attempt.results.items():
            source = facts.by_fence.get(fence)
            if not source or (source.run, source.task) != (attempt.run, need) or not source.may_have_completed:
                finding.violated(f"{name} got a result for {need} that no completion of it gave")
            elif source.ack_sent_at > attempt.received_at:
                finding.violated(f"{name} started before {need} was acked")
    states = dict(facts.history.items("runs"))
    for run in (call.args["id"] for call in facts.history.of("submit", "acknowledged")):
        if states.get(run) != "done":
            finding.violated(f"{run} was accepted, and is {states.get(run, 'gone')}")
        for task in graph:
            if len(starts[run, task]) != 1:
                finding.violated(f"{run}/{task} started {len(starts[run, task])} times")
    finding.rests_on("joins", sum(len(graph[str(task)].get("needs", ())) > 1 for _, task in starts), 3)


def jobs(facts: Facts, finding: Finding) -> None:
    """A job has one event, though webhooks are lost, doubled or early."""
    history = facts.history
    truth = {note.args["id"]: note.args for note in history.of("job_ended")}
    ends = [event["data"] for event in facts.logged if event["type"].startswith("sidecar.job.")]
    counts = Counter(end["id"] for end in ends)
    registered = {call.args["id"] for call in history.of("register", "acknowledged")}
    registered |= {id for subscription, id in facts.completed if subscription == "parking"}
    for id in sorted(registered | counts.keys()):
        if counts[id] != 1:
            finding.violated(f"{id} has {counts[id]} events")
    for end in ends:
        if end["outcome"] != truth.get(end["id"], {}).get("outcome"):
            finding.violated(f"{end['id']} was announced as {end['outcome']}, which the provider never said")
    finding.rests_on("jobs", len(registered), 4)
    for way in ("webhook", "poll"):
        finding.rests_on(f"ended by {way}", sum(end["via"] == way for end in ends))
    webhooks = Counter(call.args["id"].rpartition("-")[0] for call in history.of("webhook", "acknowledged"))
    finding.rests_on("with two webhooks", sum(count > 1 for count in webhooks.values()))


def watches(facts: Facts, finding: Finding) -> None:
    """A watcher sees every revision once, in order."""
    history = facts.history
    position = {note.who: note.args["revision"] for note in history.of("watching")}
    counted = {fence for fence, _ in history.items("counted")}
    writers: dict[int, int] = {}
    seen: Counter[str] = Counter()
    for note in history.of("changed"):
        for revision, fence in note.args["items"]:
            seen[note.args["way"]] += 1
            step = revision - position[note.who]
            if step != 1 and (facts.has_journal or step < _LEAST_SKIP):
                finding.violated(f"{note.who} got revision {revision} after {position[note.who]}")
            if writers.setdefault(revision, fence) != fence or fence not in counted:
                finding.violated(f"{note.who} got a revision {revision} that is not the space's")
            position[note.who] = revision
    for note in history.of("history_gone"):
        finding.violated(f"{note.who} could not go on from {note.args['after']}, which the history should have")
    finding.rests_on("changes", seen.total(), 50)
    for way in ("stream", "poll"):
        finding.rests_on(f"by {way}", seen[way], 0)


def schemas(facts: Facts, finding: Finding) -> None:
    """Data that does not fit is never let in."""
    misfits = facts.history.of("misfit")
    logged = {event["id"] for event in facts.logged}
    for call in misfits:
        if call.outcome == "acknowledged" or call.args["id"] in logged:
            finding.violated(f"{call.args['id']} does not fit its schema, and was let in")
    finding.rests_on("misfits", len(misfits), 3)


def artifacts(facts: Facts, finding: Finding) -> None:
    """A download has the uploaded bytes."""
    for call in facts.history.of("upload", "acknowledged"):
        if call.reply != f"artifact://{call.args['digest']}":
            finding.violated(f"bytes with the hash {call.args['digest']} were stored as {call.reply}")
    downloads = facts.history.of("download", "acknowledged")
    for call in downloads:
        if call.args["uri"] != f"artifact://{call.reply}":
            finding.violated(f"{call.args['uri']} came back with the hash {call.reply}")
    for call in facts.history.of("download", "refused"):
        if call.reply["code"] != "forbidden":  # a URL ends with its claim
            finding.violated(f"{call.args['uri']} was accepted, and is now {call.reply['code']}")
    finding.rests_on("downloads", len(downloads), 2)


def audit(facts: Facts, finding: Finding) -> None:
    """The chain verifies, and has one ack for each completion."""
    reports = [note.args for note in facts.history.of("verified")]
    for report in reports:
        if not report["ok"]:
            finding.violated(f"the chain does not verify: {report['problems'][:3]}")
    acks = Counter((subscription, id) for subscription, id in facts.history.items("audited"))
    cancelled = {call.args["id"] for call in facts.history.of("cancel")}
    for subscription, id in sorted(facts.completed):
        # A cancel may have come before an ack whose outcome is unknown.
        attempts = facts.handoffs[subscription, id]
        is_in_doubt = attempts[0].run in cancelled and all(it.ack != "acknowledged" for it in attempts)
        if acks[subscription, id] not in ((0, 1) if is_in_doubt else (1,)):
            finding.violated(f"the trail has {acks[subscription, id]} acks of {id} in {subscription}")
    finding.rests_on("records", sum(report["records"] for report in reports), 100)
