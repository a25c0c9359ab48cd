"""What was answered or shown stands, and a Redis that has lost writes is rebuilt without anyone's help."""

import math
from bisect import bisect_left
from collections import Counter
from itertools import accumulate, pairwise

from chaos.checks.facts import Facts
from chaos.checks.finding import Finding


def writes_stand(facts: Facts, finding: Finding) -> None:
    """Each write to state, `once` result and ack that got a 2xx is there at the end, once."""
    history = facts.history
    entered = dict(history.items("entered"))
    writes = sorted(history.of("enter", "acknowledged"), key=lambda call: call.ended)
    ends, highest = [call.ended for call in writes], [0, *accumulate((call.reply for call in writes), max)]
    for call in writes:
        if call.args["id"] not in entered:
            finding.violated(f"the write {call.args['id']} was answered at {call.ended:.3f}, and is gone")
        if call.reply <= highest[bisect_left(ends, call.began)]:
            finding.violated(f"the write {call.args['id']} got revision {call.reply}, after a higher one")
    for id, count in entered.items():
        if count > 1:
            finding.violated(f"the write {id} was applied {count} times, in spite of its Idempotency-Key")
    for revision, count in Counter(call.reply for call in writes).items():
        if count > 1:
            finding.violated(f"{count} writes got revision {revision}")

    results, done = dict(history.items("results")), history.of("done", "acknowledged")
    for call in done:
        if results.get(call.args["key"]) != call.args["token"]:
            finding.violated(f"the key {call.args['key']} was done, and no longer has that result")

    acked = set()
    for call in sorted(history.of("ack"), key=lambda call: call.ended):
        statuses = call.reply if call.outcome == "acknowledged" else call.statuses[-1:] * len(call.args["fences"])
        for fence, status in zip(call.args["fences"], statuses, strict=False):
            if status == 200:
                acked.add(fence)
            elif status == 409 and fence in acked:
                finding.violated(f"the ack of fence {fence} was answered, and its repeat was refused")
    finding.rests_on("writes", len(writes), 20)
    finding.rests_on("keys done", len(done))
    finding.rests_on("acks", len(acked), 100)


def reads_stand(facts: Facts, finding: Finding) -> None:
    """No write that a read has shown vanishes, or comes back under another revision."""
    history = facts.history
    entered = dict(history.items("entered"))
    revisions = {call.args["id"]: call.reply for call in history.of("enter", "acknowledged")}
    writers = {revision: id for id, revision in revisions.items()}
    reads = history.of("look", "acknowledged")
    for call in reads:
        revision, ids = call.reply["revision"], call.reply["ids"]
        for id in ids:
            # A repeat of the write may have put it back, but then under a later revision.
            if id not in entered or revisions.get(id, revision) > revision:
                finding.violated(f"{call.who} was shown the write {id} at {call.ended:.3f}, which then vanished")
        if revision in writers and writers[revision] not in ids:
            finding.violated(f"{call.who} was shown a revision {revision} that was then given to another write")
    finding.rests_on("reads", len(reads), 20)


def rebuilds(facts: Facts, finding: Finding) -> None:
    """Each loss gets a `sidecar.store.rebuilt`, and none a `sidecar.store.rolled_back`.

    The next loss waits for this one's announcement, so each has a part of the log to itself.
    """
    history = facts.history
    news = [event for event in facts.logged if event["type"].startswith("sidecar.store.")]
    rebuilt = [event for event in news if event["type"] == "sidecar.store.rebuilt"]
    losses = history.of("loss")
    bounds = pairwise([*(note.args["after"] for note in losses), math.inf])
    for note, (after, until) in zip(losses, bounds, strict=True):
        if not any(after < int(event["sequence"]) <= until for event in rebuilt):
            finding.violated(f"the {note.args['action']} at {note.began:.3f} was not announced")
    for event in news:
        if event["type"] == "sidecar.store.rolled_back":
            finding.violated(f"a loss was announced as lasting: {event['data']}")
    finding.rests_on("losses", len(losses), 0)
    finding.rests_on("rebuilds from nothing", sum(event["data"]["full"] for event in rebuilt), 0)
    finding.rests_on("of the end alone", sum(not event["data"]["full"] for event in rebuilt), 0)
    finding.rests_on("rebuilders killed", len(history.of("rebuilder_killed")), 0)
    finding.rests_on("snapshots", len(history.of("snapshot")))


def reopens(facts: Facts, finding: Finding) -> None:
    """A write is answered within 90 s of each loss, and no log asks for `sidecar recover`."""
    history = facts.history
    losses, openings = history.of("loss"), history.of("reopened")
    for note, (since, until) in zip(losses, pairwise([*(it.began for it in losses), math.inf]), strict=True):
        if not any(since <= opening.began < until for opening in openings):
            finding.violated(f"after the {note.args['action']} at {since:.3f}, no write was answered in time")
    logs = [note.args for note in history.of("log")]
    for log in logs:
        for line in log["calls_for_help"]:
            finding.violated(f"{log['name']} asked for an operator: {line[-250:]}")
    finding.rests_on("logs", len(logs))
    finding.rests_on("reopenings", len(openings), 0)
    finding.rests_on("ms for the slowest", round(1000 * max((it.args["seconds"] for it in openings), default=0)), 0)
