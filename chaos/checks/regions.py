"""What crosses between regions. These checks read the histories of all three."""

from collections import Counter, defaultdict
from itertools import permutations

from chaos.checks.facts import Attempt, Facts
from chaos.checks.finding import Finding
from chaos.checks.limits import check_lease
from chaos.checks.runs import last_views
from chaos.checks.tenants import Spending
from chaos.kinds import WAYS
from chaos.workload import CONTESTED, COUNTERS, WORLD_LEASES


def sent_events(facts: Facts, finding: Finding) -> None:
    """Each region's log has each event of each other's once, in the order of its origin's log."""
    sent = defaultdict(list)
    for region, there in facts.regions.items():
        for event in there.logged:
            if event["type"] == "chaos.sent":
                sent[event.get("sidecarregion") or region, region].append(event["id"])
    for origin, region in permutations(facts.regions, 2):
        own, arrived = sent[origin, origin], sent[origin, region]
        counts, expected = Counter(arrived), Counter(own)
        for id in (counts - expected) + (expected - counts):
            finding.violated(f"{id} is in the log of {origin} {expected[id]} times, and came to {region} {counts[id]}")
        if counts == expected and arrived != own:
            early, late = next(pair for pair in zip(arrived, own, strict=True) if pair[0] != pair[1])
            finding.violated(f"{early} came to {region} before {late}, which {origin} has first")
    finding.rests_on("arrivals", sum(len(ids) for (origin, region), ids in sent.items() if origin != region), 50)
    faults = [note.args for there in facts.regions.values() for note in there.history.of("fault")]
    finding.rests_on("partitions", sum(it["action"] == "partition" and it["target"] in WAYS for it in faults), 0)


def remote_tasks(facts: Facts, finding: Finding) -> None:
    """A task starts once, in its region and with its need's result. Home takes the result of its completion, once."""
    attempts: dict[tuple[str | None, str | None], list[tuple[str, Attempt]]] = defaultdict(list)
    for region, there in facts.regions.items():
        for attempt in there.attempts:
            attempts[attempt.home_run or attempt.run, attempt.task].append((region, attempt))
    count = 0
    for home, there in facts.regions.items():
        views, done = last_views(there), Counter(map(tuple, there.history.items("tasks_done")))
        for call in there.history.of("submit_talk", "acknowledged"):
            run, given = call.args["id"], {}
            for task, region in call.args["regions"].items():
                name, tries = f"{run}/{task}", attempts[run, task]
                state, result = views.get(run, {}).get("tasks", {}).get(task, ("gone", None))
                starts = {(where, attempt.sequence) for where, attempt in tries}
                if [where for where, _ in starts] != [region or home]:
                    finding.violated(f"{name} is for {region or home}, and started at {sorted(starts)}")
                elif state != "done" or done[run, task] != 1:
                    finding.violated(f"{name} is {state}, and was done {done[run, task]} times by the trail")
                elif result not in [it.fence for _, it in tries if it.may_have_completed]:
                    finding.violated(f"{name} has the result {result}, which no completion of it gave")
                elif any(attempt.results != given for _, attempt in tries):
                    finding.violated(f"{name} did not start with {given}")
                given, count = {task: result}, count + bool(region)
    finding.rests_on("tasks", count, 6)


def global_counters(facts: Facts, finding: Finding) -> None:
    """In every region, a global counter has each increment that any region answered, once, and no other."""
    expected: dict[str, Counter[str]] = defaultdict(Counter)
    for region, there in facts.regions.items():
        for call in there.history.of("count", "acknowledged"):
            expected[call.args["key"]].update({"total": call.args["amount"], call.args["id"]: 1})
        # The acks of sent events count in a key of their own.
        expected["acks"][region] = sum(name == "sent" for name, _ in there.completed)
    for region, there in facts.regions.items():
        for note in there.history.of("shared"):
            for key in expected.keys() | note.args[COUNTERS].keys():
                found, right = Counter(note.args[COUNTERS].get(key, {})), expected[key]
                for field in (found - right) + (right - found):
                    finding.violated(f"{region} has {key}.{field} at {found[field]}, and not at {right[field]}")
    finding.rests_on("increments", sum(len(it) - 1 for key, it in expected.items() if key != "acks"), 20)
    finding.rests_on("in acks", expected["acks"].total(), 20)


def convergence(facts: Facts, finding: Finding) -> None:
    """After puts, deletes and patches that contend, all regions have the same keys and values."""
    copies = {
        region: it.args[CONTESTED] for region, there in facts.regions.items() for it in there.history.of("shared")
    }
    keys = {key for copy in copies.values() for key in copy}
    for key in sorted(keys):
        first, *others = values = [copy.get(key) for copy in copies.values()]
        if any(it != first for it in others):
            finding.violated(f"the regions differ on {key}: {dict(zip(copies, values, strict=True))}")
    finding.rests_on("regions", len(copies), 3)
    finding.rests_on("keys", len(keys))
    finding.rests_on("writes", len(facts.everywhere.of("contest", "acknowledged")), 20)


def world_leases(facts: Facts, finding: Finding) -> None:
    """A lease that all regions ask one region for never has two holders, and its fences rise."""
    for name, region in WORLD_LEASES.items():
        check_lease(facts.everywhere, facts.regions.get(region, facts).clock, name, 1, finding)
    calls = [call for call in facts.everywhere.of("acquire") if call.args["name"] in WORLD_LEASES]
    abroad = Counter(call.outcome for call in calls if call.region != WORLD_LEASES[call.args["name"]])
    finding.rests_on("grants to another region", abroad["acknowledged"], 3)
    finding.rests_on("refusals", abroad["refused"])


def remote_caps(facts: Facts, finding: Finding) -> None:
    """A run's cap holds over its calls in all regions, and home is charged once for each."""
    history = facts.everywhere
    spending, accounts = Spending(history), history.items("spent")
    for run, charged, count in accounts:
        # The trail tells of an estimate under the stand-in's id, so any call near a kill may have cost that.
        spending.check_charge(run, charged, count, finding, most_estimated=count)
        spending.check_cap(run, charged, spending.arrivals[run], finding)
    finding.rests_on("whole calls", spending.counts["whole"], 6)
    finding.rests_on("raises", sum(len(spending.settings[run]) - 1 for run, _, _ in accounts))
