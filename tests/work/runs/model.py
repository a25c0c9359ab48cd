"""What docs/guides/runs.md says of a run's tasks, as plainly as it can be put."""

OPEN, LOST = ("waiting", "ready"), ("failed", "skipped", "cancelled")


def random_tasks(rng, prefix, count, earlier=()):
    tasks = {}
    for number in range(count):
        is_race = rng.random() < 0.25
        # Whether a need that comes with its race is skipped or cancelled first is left open, so that is not made.
        options = list(earlier) if is_race and earlier else [*earlier, *tasks]
        needs = rng.sample(options, min(len(options), 3 if is_race else rng.choice([0, 0, 1, 1, 2, 3])))
        task = {"to": "work", "needs": needs}
        if is_race and len(needs) > 1:
            task |= {"quorum": rng.randint(1, len(needs) - 1), "cancel_rest": rng.random() < 0.8}
        elif needs and rng.random() < 0.3:
            task["when"] = rng.choice(["ended", "finally"])
        tasks[f"{prefix}{number}"] = task
    return tasks


class Run:
    def __init__(self, id, tasks, adders=None, done=()):
        self.id, self.tasks, self.adders, self.done = id, {}, adders or {}, list(done)
        self.states, self.inputs = {}, {}
        self.satisfied = set()  # tasks that no longer wait for their needs
        self.add(tasks)
        self.states |= dict.fromkeys(done, "done")
        self.satisfied = {name for name in done if tasks[name].get("cancel_rest")}
        self.settle()

    def add(self, tasks, adder=None):
        self.tasks |= tasks
        self.states |= dict.fromkeys(tasks, "waiting")
        self.adders |= dict.fromkeys(tasks, adder) if adder else {}

    def named(self, *states):
        return [name for name, state in self.states.items() if state in states]

    def needs(self, name, *states):
        return [need for need in self.tasks[name]["needs"] if self.states[need] in states]

    def dependents(self, name):
        return [other for other, task in self.tasks.items() if name in task["needs"]]

    def quorum(self, name):
        return self.tasks[name].get("quorum", len(self.tasks[name]["needs"]))

    def is_hopeless(self, name):
        return "when" not in self.tasks[name] and len(self.needs(name, "done", *OPEN)) < self.quorum(name)

    def can_start(self, name):
        return len(self.needs(name, "done", *(LOST if "when" in self.tasks[name] else ()))) >= self.quorum(name)

    def is_unneeded(self, name):
        others = self.dependents(name)
        return self.satisfied.issuperset(others) and any(self.tasks[it].get("cancel_rest") for it in others)

    def settle(self):
        while True:
            waiting = self.named("waiting")
            self.satisfied |= {it for it in waiting if self.tasks[it].get("cancel_rest") and self.can_start(it)}
            if unneeded := list(filter(self.is_unneeded, self.named(*OPEN))):
                self.states |= dict.fromkeys(unneeded, "cancelled")
                self.satisfied.update(unneeded)
            elif hopeless := list(filter(self.is_hopeless, waiting)):
                self.states |= dict.fromkeys(hopeless, "skipped")
            else:
                break
        for name in filter(self.can_start, waiting):
            self.states[name] = "ready"
            self.inputs[name] = (set(self.needs(name, "done")), set(self.needs(name, *LOST)))

    def end(self, name, state):
        self.states[name] = state
        self.done += [name] * (state == "done")
        self.settle()

    def state(self):
        if self.named(*OPEN):
            return "running"
        has_lost_end = any(not self.dependents(name) for name in self.named(*LOST))
        is_blamed = any(task.get("when") == "finally" and self.needs(name, *LOST) for name, task in self.tasks.items())
        return "failed" if has_lost_end or is_blamed else "done"

    def to_undo(self):
        return [name for name in reversed(self.done) if "undo" in self.tasks[name] and self.state() == "failed"]

    def retry(self, names):
        while names:
            self.states |= dict.fromkeys(names, "waiting")
            names = [name for name in self.named("skipped") if not self.is_hopeless(name)]
        self.settle()

    def fork(self, id, starts):
        afresh, size = set(starts), None
        while size != len(afresh):
            size = len(afresh)
            gone = {name for name, adder in self.adders.items() if adder in afresh or adder not in self.done}
            afresh |= gone | {name for name, task in self.tasks.items() if afresh.intersection(task["needs"])}
            afresh |= {self.adders[name] for name, task in self.tasks.items() if gone.intersection(task["needs"])}
        tasks = {name: task for name, task in self.tasks.items() if name not in gone}
        adders = {name: adder for name, adder in self.adders.items() if name in tasks}
        return Run(id, tasks, adders, [name for name in self.done if name not in afresh])
