"""Each check finds what it is for, and lets pass the nearest history that the guarantees allow."""

import pytest

from chaos.checks import CHECKS
from chaos.workload import ADDED_TASKS, TASKS
from tests.chaos.histories import ack, call, delivered, grant, judged, logged, moment, note

ACCEPTED = call("publish", [1], ids=["e"])
TWO_ATTEMPTS = [delivered("e", 1, "emitting"), delivered("e", 2, "emitting", at=4)]
JOB = [call("register", id="j"), note("job_ended", id="j", outcome="failed", fate="doubled")]
WATCHING = [note("watching", revision=4), note("counted", (7, 1), (8, 1))]
BURST = [logged("e", 1, "chaos.debounced"), logged("f", 2, "chaos.debounced")]
LAST_DONE = [delivered("f", 1, "debounced"), ack(1)]
PROXIED = [it for id in "abc" for it in (call("proxy", {"id": id}, id=id), note("proxied", id=id))]
DONE = [delivered("e", 1), ack(1)]


def emitted(fence):
    return logged(f"by-{fence}", fence, "chaos.result", fence)


def counted(*fences):
    return note("counted", *((fence, fences.count(fence)) for fence in set(fences)))


def ordered(sequence, fence, at):
    return delivered(f"e{sequence}", fence, "ordered", at, sequence, subject="s")


def task(name, fence, at, **results):
    return delivered(name, fence, "tasks", at, fence, run="r", task=name, results=results)


def job_event(outcome="failed"):
    return logged("end", kind=f"sidecar.job.{outcome}", data={"id": "j", "outcome": outcome, "via": "poll"})


def changed(*changes):
    return note("changed", *changes, way="stream")


def permission(token, at):
    return call("claim", {"token": token}, at, key="k")


def take(cost, at, until=None):
    return call("take", at=at, until=until, cost=cost)


def verified(ok):
    return note("verified", ok=ok, problems=[], records=1)


def log(tracebacks=(), exits=(), calls_for_help=()):
    return note("log", name="sidecar-0.log", lines=1, tracebacks=tracebacks, exits=exits, calls_for_help=calls_for_help)


def planned(durability="journal", is_clustered=False):
    return note("planned", durability=durability, is_clustered=is_clustered)


def fault(action, at, until):
    return [note(op, at=at, number=0, action=action, target="redis") for op, at in (("fault", at), ("healed", until))]


def loss(at, action="flush", after=0):
    return note("loss", at=at, action=action, after=after)


def lost(at, action="flush", seconds=1):
    return [*fault(action, at, at + seconds), loss(at, action), note("lost", at=at)]


def clock(offset, at, of="redis"):
    return note("clock", at=at, of=of, offset=offset)


def entry(id, revision, at=0):
    return call("enter", revision, at, id=id)


def look(revision, *ids):
    return call("look", {"revision": revision, "ids": ids})


def rebuilt(sequence):
    return logged("news", sequence, "sidecar.store.rebuilt", {"full": True})


def soon_again(subscription="plain"):
    return [delivered("e", 1, subscription), delivered("e", 2, subscription, at=2)]


ENTERED = note("entered", ("a", 1), ("b", 1))
AFTER_ITS_ACK = [planned(is_clustered=True), *DONE, delivered("e", 2, at=2)]

LEFT = [task("plan", 1, 0), ack(1), task("left", 2, 1, plan=1), ack(2, at=1), task("right", 3, 1, plan=1)]

# The check, the words of its complaint, the calls in common, those that make it bad, and those that make it good.
CASES = [
    ("no_loss", "log does not have it", [ACCEPTED, *DONE], [], [logged("e")]),
    ("no_loss", "log does not have it", [], [ACCEPTED], [call("publish", status=503, ids=["e"])]),
    ("no_loss", "no agent completed", [logged("e"), delivered("e", 1)], [ack(1, status=409)], [ack(1, status=None)]),
    ("no_loss", "e is in the log", [*BURST, *LAST_DONE], [], [note("debounced", "e")]),
    ("no_loss", "f is in the log", [*BURST, note("debounced", "e")], [note("debounced", "f")], LAST_DONE),
    ("no_loss", "dead letter", [], [note("dead", {"id": "d"})], [note("dead")]),
    ("no_repeat", "in the log 2 times", [logged("e")], [logged("e", 2)], [logged("f", 2)]),
    ("no_repeat", "after the ack", TWO_ATTEMPTS, [ack(1)], [ack(1, status=409)]),
    ("no_repeat", "twice", [delivered("e", 1)], [delivered("e", 1, at=4)], [delivered("e", 2, at=4)]),
    ("no_repeat", "was claimed", [delivered("e", 2, at=1)], [delivered("e", 1)], [delivered("e", 1, way="stream")]),
    ("no_repeat", "was claimed", [delivered("e", 1), delivered("e", 2, at=1)], [], [call("nack", fence=1)]),
    ("no_repeat", "was claimed", TWO_ATTEMPTS, [call("extend", {"expires_at": moment(5)}, 2, fence=1)], []),
    ("emits_once", "0 times", [*TWO_ATTEMPTS, ack(2), counted(2)], [], [emitted(2)]),
    (
        "emits_once",
        "2 times",
        [*TWO_ATTEMPTS, ack(1, status=503), ack(2), counted(1, 2), emitted(2)],
        [emitted(1)],
        [],
    ),
    ("emits_once", "without its state", [*TWO_ATTEMPTS, ack(2), emitted(2)], [], [counted(2)]),
    ("state_once", "2 times", [*TWO_ATTEMPTS, ack(2)], [counted(2, 2)], [counted(2)]),
    ("state_once", "refused", [*TWO_ATTEMPTS, counted(1)], [ack(1, status=409)], [ack(1, status=None)]),
    ("state_once", "not that of", [*TWO_ATTEMPTS, ack(1, status=None), ack(2)], [counted(1)], [counted(2)]),
    ("order", "log has later", [ordered(2, 1, 0), ack(1)], [ordered(1, 2, 1)], [ordered(3, 2, 1)]),
    ("order", "before e1 was acked", [ordered(1, 1, 0), ordered(2, 2, 1)], [ack(1, at=2)], [ack(1, at=0.5)]),
    ("delays", "before its time", [], *([delivered("e", 1, at=at, notbefore=2)] for at in (1.9, 2))),
    ("leases", "held by", [grant("a", 1, 0)], [grant("b", 2, 0.5)], [grant("b", 2, 1)]),
    ("leases", "held by", [grant("a", 1, 0), grant("b", 2, 0.5)], [], [call("release", at=0.4, status=503, token="a")]),
    (
        "leases",
        "held by",
        [grant("a", 1, 0), grant("b", 2, 1.2)],
        [call("renew", {"expires_at": moment(1.5)}, 0.5, token="a")],
        [call("renew", at=0.5, status=503, token="a")],
    ),
    ("leases", "held by", [grant("a", 1, 0, "pair"), grant("b", 2, 0.1, "pair")], [grant("c", 3, 0.2, "pair")], []),
    ("leases", "after a higher one", [grant("a", 5, 0)], [grant("b", 4, 2)], [grant("b", 6, 2)]),
    ("once", "gave permission", [permission("a", 0), permission("b", 9)], [], [call("unclaim", at=1, token="a")]),
    (
        "once",
        "has a result",
        [call("claim", {"code": "already_done", "result": "a"}, status=409, key="k")],
        [permission("b", 0)],
        [permission("a", 0)],
    ),
    ("budgets", "14 tokens", [take(5, 100), take(5, 100), take(1, 0)], [take(4, 100.5)], [take(4, 100.5, until=101)]),
    ("proxy", "4 tokens", PROXIED, [note("proxied", id="a", at=0.4)], [note("proxied", id="a", at=0.5)]),
    ("proxy", "another's reply", [], [call("proxy", {"id": "b"}, id="a")], [call("proxy", {"id": "a"}, id="a")]),
    ("joins", "started with", [*LEFT, ack(3, at=1)], [task("both", 4, 2, left=2)], [task("either", 4, 2, left=2)]),
    ("joins", "before right", [*LEFT, task("both", 4, 2, left=2, right=3)], [ack(3, at=3)], [ack(3, at=1)]),
    ("joins", "no completion", [*LEFT, task("both", 4, 2, left=2, right=3)], [ack(3, status=409)], [ack(3)]),
    ("jobs", "2 events", [*JOB, job_event()], [job_event()], []),
    ("jobs", "0 events", JOB, [], [job_event()]),
    ("jobs", "never said", JOB, [job_event("succeeded")], [job_event()]),
    ("watches", "6 after 4", WATCHING, [changed((6, 8))], [changed((5, 7), (6, 8))]),
    ("watches", "5 after 5", [*WATCHING, changed((5, 7))], [changed((5, 7))], [changed((6, 8))]),
    ("watches", "not the space's", WATCHING, [changed((5, 9))], [changed((5, 7))]),
    ("watches", "could not go on", WATCHING, [note("history_gone", after="4")], []),
    ("schemas", "was let in", [], [call("misfit", id="e")], [call("misfit", status=422, id="e")]),
    ("schemas", "was let in", [call("misfit", status=503, id="e")], [logged("e")], []),
    ("artifacts", "came back", [], *([call("download", digest, uri="artifact://a")] for digest in "ba")),
    ("artifacts", "stored as", [], *([call("upload", "artifact://a", digest=digest)] for digest in "ba")),
    (
        "artifacts",
        "artifact_gone",
        [],
        [call("download", {"code": "artifact_gone"}, status=410, uri="artifact://a")],
        [call("download", {"code": "forbidden"}, status=403, uri="artifact://a")],
    ),
    ("audit", "does not verify", [], [verified(False)], [verified(True)]),
    ("audit", "0 acks", DONE, [], [note("audited", ("plain", "e"))]),
    ("audit", "2 acks", [*DONE, note("audited", ("plain", "e"))], [note("audited", ("plain", "e"))], []),
    # The exception for claims, and its bounds.
    ("no_repeat", "was claimed", [planned(), *soon_again()], [], lost(1)),
    ("no_repeat", "was claimed", [planned(), *soon_again()], lost(-0.5), lost(1)),
    ("no_repeat", "was claimed", [planned(), *soon_again()], lost(2.5), lost(1)),
    ("no_repeat", "was claimed", [*soon_again(), *lost(1)], [planned("redis")], [planned()]),
    ("no_repeat", "was claimed", [planned(), *lost(1)], soon_again("ordered"), soon_again()),
    (
        "no_repeat",
        "was claimed",
        [planned(), *soon_again(), *lost(1)],
        [call("extend", {"expires_at": moment(3)}, fence=1)],
        [],
    ),
    ("no_repeat", "was claimed", [*soon_again(), *fault("kill", 1, 2)], [planned()], [planned(is_clustered=True)]),
    ("no_repeat", "after the ack", [planned(), *soon_again(), *lost(1)], [ack(1)], [ack(1, status=409)]),
    ("no_repeat", "after the ack", AFTER_ITS_ACK, lost(1, "failover", 5), lost(1, "split", 5)),
    ("no_repeat", "after the ack", [*AFTER_ITS_ACK, *lost(1, "split", 5)], [ack(2)], [ack(2, status=409)]),
    ("no_repeat", "used twice", [delivered("e", 1)], [delivered("f", 1)], [delivered("f", 2)]),
    # Deadlines are on Redis's clock.
    ("no_repeat", "was claimed", soon_again(), [clock(3, 1, of="sidecar")], [clock(3, 1)]),
    ("delays", "before its time", [delivered("e", 1, at=3, notbefore=2)], [clock(-3, 0)], [clock(-3, 1)]),
    ("leases", "held by", [grant("a", 1, 0), grant("b", 2, 0.5)], [clock(3, 0.6)], [clock(3, 0.4)]),
    ("budgets", "15 tokens", [take(10, 100), take(5, 100.5)], [clock(3, 90)], [clock(3, 100)]),
    ("watches", "20000 after 4", [*WATCHING, changed((20_000, 7))], [planned()], [planned("redis")]),
    ("writes_stand", "is gone", [entry("a", 1)], [], [ENTERED]),
    ("writes_stand", "2 times", [], [note("entered", ("a", 2))], [ENTERED]),
    ("writes_stand", "2 writes got", [ENTERED, entry("a", 1)], [entry("b", 1)], [entry("b", 2)]),
    ("writes_stand", "after a higher", [ENTERED, entry("a", 2)], [entry("b", 1, at=1)], [entry("b", 1)]),
    (
        "writes_stand",
        "was done",
        [call("done", key="k", token="t")],
        *([note("results", ("k", it))] for it in (None, "t")),
    ),
    ("writes_stand", "repeat was refused", [delivered("e", 1), ack(1, 1, 409)], [ack(1)], [ack(1, status=503)]),
    ("reads_stand", "vanished", [look(1, "a")], [], [ENTERED]),
    ("reads_stand", "vanished", [ENTERED, look(1, "a")], [entry("a", 2)], [entry("a", 1)]),
    ("reads_stand", "another write", [ENTERED, look(1, "a")], [entry("b", 1)], [entry("b", 2)]),
    ("rebuilds", "not announced", [loss(0, after=5)], [rebuilt(5)], [rebuilt(6)]),
    ("rebuilds", "not announced", [loss(0), loss(1, after=5), rebuilt(7)], [rebuilt(6)], [rebuilt(5)]),
    ("rebuilds", "as lasting", [], [logged("news", kind="sidecar.store.rolled_back")], [rebuilt(1)]),
    ("reopens", "in time", [loss(1)], *([note("reopened", at=at, seconds=1)] for at in (0, 2))),
    ("reopens", "an operator", [], [log(calls_for_help=["until `sidecar recover` has been run"])], [log()]),
    ("resumes", "is open", [], [note("settled", unfinished=["j is open"])], [note("settled", unfinished=[])]),
    ("no_500", "with 500", [], [call("publish", status=500)], [call("publish", status=503)]),
    ("no_500", "with 500", [delivered("e", 1)], [call("ack", [500], fences=[1])], [call("ack", [503], fences=[1])]),
    ("no_500", "refused", [], *([call("take", {"code": it}, status=400)] for it in ("odd", "budget_exhausted"))),
    ("no_500", "with 507", [call("publish", status=507)], [planned("redis")], [planned()]),
    ("no_traceback", "Traceback", [], [log(["Traceback (most recent call last)"])], [log()]),
    ("no_traceback", "ended by itself", [], [log(exits=[1])], [log()]),
]


@pytest.mark.parametrize(("check", "words", "common", "bad", "good"), CASES, ids=[f"{it[0]}: {it[1]}" for it in CASES])
def test_a_check_tells_a_bad_history_from_a_good_one(check, words, common, bad, good):
    assert words in " ".join(judged(check, *common, *bad).violations)
    assert judged(check, *common, *good).violations == []


def test_every_check_has_a_bad_history():
    assert {case[0] for case in CASES} == set(CHECKS)


def test_an_accepted_run_must_be_done_and_start_each_task_once():
    violations = judged("joins", call("submit", id="r"), task("plan", 1, 0), task("plan", 2, 0)).violations
    assert violations[:2] == ["r was accepted, and is gone", "r/plan started 2 times"]
    assert len(violations) == 1 + len(TASKS | ADDED_TASKS)


@pytest.mark.parametrize("check", CHECKS)
def test_a_check_with_nothing_to_check_fails(check):
    finding = judged(check)
    assert not finding.passed
    assert not finding.violations
