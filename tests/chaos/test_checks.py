"""Each check finds what it is for, and lets pass the nearest history that the guarantees allow."""

from dataclasses import replace

import pytest

from chaos.checks import CHECKS, judge
from chaos.checks.facts import Facts
from chaos.history import History
from chaos.workload import ADDED_TASKS, TASKS
from tests.chaos.histories import ack, call, delivered, grant, judged, logged, moment, note, within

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


def flow(fence, at=0, **steps):
    return delivered("e", fence, "flows", at, 5, subject="s", steps=steps)


def step(name, fence, at=0, result=None, state="done", until=None):
    reply = {"suspended": True} if state == "waiting" else {"ending": [state, result]}
    return call("step", reply, at, until, fence=fence, name=name, may_suspend=True, timeout=1)


def stepped(*actions, name=None):
    return note("stepped", *(("e", action, name) for action in actions))


def child(fence, run="c", at=0):
    return delivered(run, fence, "chores", at, subject="s", run=run, task="answer")


def signal(id, sequence, at=0):
    return [call("publish", [sequence], at, ids=[id]), logged(id, sequence)]


def model(fence, text, at=0, statuses=(200,)):
    return replace(call("model", text, at, fence=fence, kind="plain"), statuses=list(statuses))


def answered(fence, text, flow="s"):
    return note("model_answered", flow=flow, kind="plain", fence=fence, text=text)


def slot_range(name):
    return [note(op, name=name, slot=0) for op in ("first_slot", "last_slot")]


def undo(task, fence, at, result, sequence=None):
    fields = {"run": "u", "task": task, "undoes": "r", "results": {task: result}}
    return [delivered(task, fence, "chores", at, sequence or fence, **fields), ack(fence, at + 0.5)]


def shown(at=9, state="failed", **tasks):
    return call("show", {"state": state, "undo": None, "tasks": tasks}, at, id="r")


def chat(id, tokens, at=0, reported=None, status=200):
    reports = [note("chat_reported", at=reported, id=id)] if reported else []
    return [
        note("chat_arrived", at=at, id=id, run="r", tokens=tokens),
        *reports,
        call("chat", id, at, status=status, run="r"),
    ]


def charged(tokens, calls=1, ends_at="May", **accounts):
    accounts = {"spent": tokens, "in_usage": tokens} | accounts
    return [
        note("period", tenant="t", ends_at="May"),
        note("charged", tenant="t", ends_at=ends_at, runs={"r": [tokens, calls]}, **accounts),
    ]


def caps(run=1000, tenant=1000, at=-1):
    return [call("cap", at=at, name="r", tokens=run), call("cap", at=at, name="t", tokens=tenant)]


def fair(fence, at=0, tenant="t"):
    return delivered(f"e{fence}", fence, "fair", at, subject=tenant)


def searched(*places):
    return note("searched", places={"m": places})


def over_socket(event, fence, at=0, socket="a", subscription="plain", **more):
    return delivered(event, fence, subscription, at, way="socket", tie=[socket, at], **more)


def heard(*items):
    """A word, or the fence of a reset."""
    texts = [{"kind": "text", "task": "a", "dispatch": str(it).partition(".")[0], "text": f"{it} "} for it in items]
    kinds = [text | {"kind": "reset"} if isinstance(it, int) else text for it, text in zip(items, texts, strict=True)]
    return note("heard", *kinds, id="r")


def said(*statuses):
    return replace(call("say", word="2.loose"), statuses=list(statuses))


def answerer(fence, sequence=1):
    return [delivered(f"e{sequence}", fence, "answerers", sequence=sequence, subject="m"), ack(fence)]


def sent(region, *ids):
    events = [{"type": "chaos.sent", "id": id, "sidecarregion": "fra" if region != "fra" else None} for id in ids]
    return within(region, note("logged", *events))


def guest(fence, region="sin", sequence=1, status=200, **results):
    fields = {"run": "stand-in", "home_run": "r", "task": "a", "results": results}
    return within(region, delivered("e", fence, "speakers", sequence=sequence, **fields), ack(fence, status=status))


def shared(region, counters=None, contested=None):
    return within(region, note("shared", counters=counters or {}, contested=contested or {}))


def counter(total, **marks):
    return shared("sin", {"k": {"total": total, **marks}})


def world_grant(region, *terms):
    return within(region, grant(*terms, "world-sin"))


SPOKEN = [shown(a=["done", 2]), said(200)]
TRIP = [call("submit_talk", id="r", regions={"a": "sin"}), shown(a=["done", 1]), note("tasks_done", ("r", "a"))]
COUNTED = [call("count", key="k", id="a", amount=2), *within("sao", call("count", key="k", id="b", amount=3))]
CHATS_ABROAD = [*chat("a", 50, reported=1), *within("sin", *chat("b", 50, at=2))]
EXPIRED = [*chat("a", 60), *charged(100), note("estimated", "r")]
TWO_CHATS = [*chat("a", 50, reported=1), *chat("b", 50, at=2), *charged(100, 2)]
AT_THE_LIMIT = [fair(1), fair(2), fair(3)]
PICKED = [flow(1), step("pick", 1, result=1)]
NAPPED = [flow(1), stepped("step.done", name="nap")]
ASKED = [flow(1), child(2), stepped("step.done", name="answer"), step("answer", 1, 3, 2)]
SIGNALS = [flow(1), *signal("old", 4), *signal("a", 6), *signal("b", 7)]
TIMED_OUT = [flow(1), step("first", 1, 1, state="timed_out", until=3)]
CALLED = [flow(1), answered(1, "a"), model(1, "a"), flow(2, 4)]
RECORDED = [*CALLED, step("pick", 1, 1)]
EVENT_SLOT, RUN_SLOT = "events@1970-01-01T00:00:00Z", "runs@1970-01-01T00:00:00Z"
EVENT_FIRED = [*slot_range("events"), note("fired", EVENT_SLOT)]
RUN_FIRED = [*slot_range("runs"), note("fired", RUN_SLOT), delivered("t", 1, "chores", run=RUN_SLOT)]
SAGA = [call("submit_saga", id="r"), note("tasks_done", ("r", "a"), ("r", "b")), *undo("b", 3, 2, 2)]
BOTH_DONE = [*SAGA, shown(a=["done", 1], b=["done", 2])]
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
    ("audit", "0 acks", [task("t", 1, 0), ack(1, status=None)], [], [call("cancel", id="r")]),
    ("audit", "0 acks", [task("t", 1, 0), call("cancel", id="r")], [ack(1)], [ack(1, status=None)]),
    ("no_repeat", "was claimed", [flow(1), flow(2, 1)], [step("nap", 1)], [step("nap", 1, state="waiting")]),
    ("steps", "has had the results", [*PICKED, flow(2, pick=["done", 1])], *([step("pick", 2, 1, n)] for n in (2, 1))),
    ("steps", "has had the results", PICKED, *([call("list_steps", {"pick": ["done", n]}, id="s")] for n in (2, 1))),
    ("steps", "none of its dispatches", [flow(1)], [step("pick", 1, result=7)], [step("pick", 1, result=1)]),
    ("steps", "came without it", [*PICKED, step("nap", 2)], [flow(2)], [flow(2, pick=["done", 1])]),
    ("waits", "has ended as", [*NAPPED, step("nap", 1, until=1)], [flow(2, 2, nap=["timed_out", None])], []),
    ("waits", "2 ends", [*NAPPED, step("nap", 1, until=1)], [stepped("step.timed_out", name="nap")], []),
    ("waits", "0 ends", [flow(1)], [ack(1)], []),
    ("waits", "woken 2", [flow(1), stepped("delivery.suspended", "event.woken")], [stepped("event.woken")], []),
    ("waits", "before its time", NAPPED, [step("nap", 1, until=0.1)], [step("nap", 1, until=0.2)]),
    ("waits", "before its time", [*NAPPED, step("nap", 1, until=0.1)], [], [clock(3, 0)]),
    ("waits", "2 child runs", [*ASKED, ack(2)], [child(3, "d")], [child(3)]),
    ("waits", "no completion", ASKED, [ack(2, status=409)], [ack(2)]),
    (
        "waits",
        "before its child",
        [*ASKED, stepped("step.done", name="both"), step("both", 1, 1)],
        [ack(2, 2)],
        [ack(2)],
    ),
    ("early_events", "missed a", TIMED_OUT, signal("a", 6), signal("a", 4)),
    ("early_events", "missed a", TIMED_OUT, signal("a", 6, at=1.9), signal("a", 6, at=2.1)),
    ("early_events", "missed s.late", [*TIMED_OUT, child(2), logged("s.late", 6)], [ack(2, 1.5)], [ack(2, 2.5)]),
    ("early_events", "got b", SIGNALS, [step("first", 1, 1, "b")], [step("first", 1, 1, "a")]),
    ("early_events", "got old", SIGNALS, [step("first", 1, 1, "old")], [step("first", 1, 1, "a")]),
    ("early_events", "got a", [*SIGNALS, step("first", 1, 1, "a")], *([step("second", 1, 2, it)] for it in "ab")),
    ("replays", "sent again", RECORDED, [answered(2, "b"), model(2, "b", 4)], [model(2, "a", 4)]),
    ("replays", "sent again", [*CALLED, answered(2, "b"), model(2, "b", 4)], [step("pick", 1, 1)], []),
    ("replays", "sent again", [*RECORDED, answered(2, "b")], [model(2, "b", 4)], [model(2, "b", 4, (None, 200))]),
    ("replays", "never gave", [*RECORDED, answered(3, "b", flow="t")], [model(2, "b", 4)], [model(2, "a", 4)]),
    ("replays", "never gave", RECORDED, [model(2, "", 4)], [model(2, "a", 4)]),
    ("slots", "made work 0", EVENT_FIRED, [], [logged(EVENT_SLOT)]),
    ("slots", "fired 2", [*EVENT_FIRED, logged(EVENT_SLOT)], [note("fired", EVENT_SLOT)], []),
    ("slots", "made work 2", RUN_FIRED, *([delivered("t", 2, "chores", 4, n, run=RUN_SLOT)] for n in (2, 1))),
    ("slots", "before its time", RUN_FIRED, [clock(-3, -5)], []),
    ("undos", "started 0", BOTH_DONE, [], undo("a", 4, 3, 1)),
    ("undos", "started 2", [*BOTH_DONE, *undo("a", 4, 3, 1)], undo("a", 5, 4, 1), undo("a", 5, 4, 1, sequence=4)),
    ("undos", "is cancelled", [*SAGA, shown(b=["done", 2], c=["cancelled", None])], undo("c", 4, 1, None), []),
    ("undos", "undone before b", BOTH_DONE, undo("a", 4, 2.2, 1), undo("a", 4, 3, 1)),
    ("undos", "task's result", BOTH_DONE, undo("a", 4, 3, 2), undo("a", 4, 3, 1)),
    ("undos", "never completed", BOTH_DONE, undo("a", 4, 3, 1)[:1], undo("a", 4, 3, 1)),
    ("undos", "is gone", [call("submit_saga", id="r")], [], [shown()]),
    (
        "archives",
        "had ended as",
        [shown(a=["done", None])],
        *([shown(1, it, a=["done", 1])] for it in ("failed", "running")),
    ),
    ("archives", "was acked", [task("a", 1, 0), ack(1), note("archived", copies=1)], [], [shown(a=["done", 1])]),
    ("charges", "charged 59", chat("a", 60), charged(59), charged(60)),
    ("charges", "charged 100", charged(100), chat("a", 60), chat("a", 60, status=502)),
    ("charges", "charged 0", chat("a", 60, status=502), charged(0), charged(60)),
    ("charges", "charged 100", charged(100), *([call("chat", status=it, run="r")] for it in (402, None))),
    ("charges", "charged 100", EXPIRED, *([note("sidecar_killed", at=at)] for at in (-1, 1))),
    ("charges", "charged 100", [*EXPIRED[:-1], note("sidecar_killed", at=1)], [], EXPIRED[-1:]),
    ("charges", "for 2 calls", chat("a", 60), charged(60, 2), charged(60)),
    ("charges", "accounts differ", chat("a", 60), charged(60, in_usage=120), charged(60)),
    ("charges", "accounts differ", chat("a", 60), charged(60, spent=0), charged(60, spent=0, ends_at="June")),
    ("caps", "r had a cap", TWO_CHATS, caps(run=149), caps(run=150)),
    ("caps", "t had a cap", TWO_CHATS, caps(tenant=149), caps(tenant=150)),
    ("caps", "calls for 200", [*TWO_CHATS[:1], *TWO_CHATS[2:], *caps(run=150)], [], TWO_CHATS[1:2]),
    ("caps", "r had a cap", [*TWO_CHATS, *caps(run=100)], caps(at=3), caps(at=1.5)),
    ("caps", "has spent 121", [*chat("a", 120), *caps(run=100)], charged(121), charged(120)),
    ("tenant_limits", "t may have 3", AT_THE_LIMIT, [fair(4, 1)], [fair(4, 1, "other")]),
    ("tenant_limits", "t may have 3", [*AT_THE_LIMIT, fair(4, 1)], [ack(1, 2)], [ack(1, 0.5, status=None)]),
    ("tenant_limits", "t may have 3", AT_THE_LIMIT, [fair(4, 2.9)], [fair(4, 3)]),
    ("tenant_limits", "t may have 3", [planned(), *AT_THE_LIMIT, fair(4, 2)], lost(2.5), lost(1)),
    (
        "erasures",
        "is in once",
        [note("erased", tenant="t", marker="m", was_interrupted=True)],
        [searched("once")],
        [searched()],
    ),
    ("output", "its reader has", SPOKEN, [heard("1.loose", "2.keyed")], [heard("1.loose", 1, "2.keyed")]),
    ("output", "its reader has", SPOKEN, [heard("2.keyed", "2.keyed")], [heard("2.loose", "2.keyed")]),
    ("output", "its reader has", SPOKEN, [heard("2.keyed", 2)], [heard("2.keyed", 1)]),
    ("output", "its reader has", [*SPOKEN[:1], heard("2.loose", "2.loose", "2.keyed")], [said(200)], [said(None, 200)]),
    ("output", "out of order", SPOKEN, [heard("2.keyed", "2.loose")], [heard("2.loose", "2.keyed")]),
    ("output", "a gap", [], [note("heard", {"kind": "gap"}, id="r")], [heard()]),
    *[
        case
        for op in ("mcp", "a2a")
        for case in (
            (f"{op}_calls", "2 tasks", [*answerer(1), call(op, id="m")], answerer(2, sequence=2), answerer(2)),
            (f"{op}_calls", "answered with", answerer(1), *([call(op, {"result": n}, id="m")] for n in (2, 1))),
        )
    ],
    # A delivery over a socket is claimed for as long as that is known to have been open.
    ("no_repeat", "was claimed", [over_socket("e", 1), delivered("e", 2, at=1)], [over_socket("f", 3, 2)], []),
    (
        "no_repeat",
        "was claimed",
        [over_socket("e", 1), delivered("e", 2, at=1)],
        [over_socket("f", 3, 2)],
        [over_socket("f", 3, 0.5), over_socket("g", 4, 2, "b")],
    ),
    (
        "tenant_limits",
        "t may have 3",
        [*AT_THE_LIMIT[:2], over_socket("e", 3, subscription="fair", subject="t"), fair(4, 1)],
        [over_socket("f", 5, 2)],
        [],
    ),
    # Between regions.
    ("sent_events", "came to sin 0", sent("fra", "a", "b"), sent("sin", "a"), sent("sin", "a", "b")),
    ("sent_events", "came to sin 2", sent("fra", "a"), sent("sin", "a", "a"), sent("sin", "a")),
    ("sent_events", "before a", sent("fra", "a", "b"), sent("sin", "b", "a"), sent("sin", "a", "b")),
    ("remote_tasks", "started at", TRIP, guest(1, "sao"), guest(1)),
    ("remote_tasks", "started at", [*TRIP, *guest(1)], guest(2, sequence=2), guest(2)),
    ("remote_tasks", "done 2 times", [*TRIP, *guest(1)], TRIP[-1:], []),
    ("remote_tasks", "no completion", TRIP, guest(1, status=409), guest(1, status=None)),
    ("remote_tasks", "did not start with", TRIP, guest(1, other=7), guest(1)),
    ("global_counters", "k.total at 7", COUNTED, counter(7, a=2, b=1), counter(5, a=1, b=1)),
    ("global_counters", "k.b at 0", COUNTED, counter(2, a=1), counter(5, a=1, b=1)),
    (
        "global_counters",
        "acks.fra at 2",
        [delivered("e", 1, "sent"), ack(1)],
        *(shared("sin", {"acks": {"fra": n}}) for n in (2, 1)),
    ),
    ("convergence", "differ on k", shared("fra", contested={"k": 1}), shared("sin"), shared("sin", contested={"k": 1})),
    ("world_leases", "held by", world_grant("fra", "a", 1, 0), *(world_grant("sao", "b", 2, at) for at in (0.5, 1))),
    (
        "world_leases",
        "held by",
        [*world_grant("fra", "a", 1, 0), *world_grant("sao", "b", 2, 0.5)],
        [clock(3, 0.4), *within("sin", clock(0, 0))],
        within("sin", clock(3, 0.4)),
    ),
    ("remote_caps", "r had a cap", [*CHATS_ABROAD, note("spent", ("r", 100, 2))], caps(run=149), caps(run=150)),
    ("remote_caps", "charged 150", [*CHATS_ABROAD, *caps()], *([note("spent", ("r", n, 2))] for n in (150, 100))),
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
    ("no_500", "with 502", [], [call("proxy", status=502)], [call("chat", status=502)]),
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


def test_a_regions_own_checks_hold_in_each_region_and_do_not_mix_their_histories():
    def repeats(*calls):
        return judge(Facts(History(calls)))["no_repeat"].violations

    assert repeats(logged("e"), *within("sin", logged("e"))) == []
    assert repeats(*within("sin", logged("e"), logged("e", 2))) == ["in sin: e is in the log 2 times"]


def test_an_accepted_run_must_be_done_and_start_each_task_once():
    violations = judged("joins", call("submit", id="r"), task("plan", 1, 0), task("plan", 2, 0)).violations
    assert violations[:2] == ["r was accepted, and is gone", "r/plan started 2 times"]
    assert len(violations) == 1 + len(TASKS | ADDED_TASKS)


@pytest.mark.parametrize("check", CHECKS)
def test_a_check_with_nothing_to_check_fails(check):
    finding = judged(check)
    assert not finding.passed
    assert not finding.violations
