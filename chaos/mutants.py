"""Shows that each check can fail: one small change to a copy of the product, for each.

A mutant that is named after a check must fail that one. The others break a rule of the journal, and may fail any,
so the unchanged product must get through the same run.
"""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from chaos.backends import Backends
from chaos.checks import CHECKS, judge
from chaos.checks.facts import Facts
from chaos.clusters import UnderSentinel
from chaos.stage import ROOT
from chaos.trial import Plan, run_trial


class Mutation(NamedTuple):
    effect: str
    file: str
    old: str
    new: str
    handoffs: int = 900
    losses: tuple[str, ...] = ()  # the faults that it takes; without any, it runs with `redis` durability
    backends: type[Backends] = Backends
    also: tuple[tuple[str, str, str], ...] = ()  # more of `file`, `old` and `new`
    has_regions: bool = False

    def plan(self) -> Plan:
        if self.has_regions:
            cuts = (("partition", "region"), ("partition", "link"))
            return Plan(SEED, self.handoffs, 3, kinds=cuts, patience=PATIENCE_WITH_LOSSES, has_regions=True)
        if not self.losses:
            return Plan(SEED, self.handoffs, FAULTS, durability="redis", patience=PATIENCE)
        kinds = tuple((action, "redis") for action in self.losses)
        return Plan(SEED, self.handoffs, len(kinds), self.backends, kinds=kinds, patience=PATIENCE_WITH_LOSSES)

    def sources(self) -> dict[str, str]:
        """Of the files that it changes."""
        changed: dict[str, str] = {}
        for file, old, new in ((self.file, self.old, self.new), *self.also):
            source = changed.get(file) or (ROOT / "sidecar" / file).read_text()
            if source.count(old) != 1:
                raise ValueError(f"sidecar/{file} no longer has this exactly once: {old}")
            changed[file] = source.replace(old, new)
        return changed


MUTATIONS = {
    "no_loss": Mutation(
        "one event in 50 is not queued",
        "messaging/queues/lua/admit.lua",
        "if entry.sequence > sub.live_after then",
        'if entry.sequence > sub.live_after and (name ~= "plain" or entry.sequence % 50 > 0) then',
    ),
    "no_repeat": Mutation(
        "an event that is published again is queued again",
        "messaging/queues/lua/admit.lua",
        "  for _, name in ipairs(entry.subscriptions) do\n    queue.wake(name)",
        "  for _, name in ipairs(entry.subscriptions) do\n    queue.add(subscriptions.get(name), entry)",
    ),
    "emits_once": Mutation(
        "an ack forgets one emit in 20",
        "messaging/queues/lua/lib/emit_part.lua",
        "    tx.emit(entry)",
        "    if ack.pointer.sequence % 20 > 0 then tx.emit(entry) end",
    ),
    "state_once": Mutation(
        "a patch is applied twice",
        "work/state/lua/lib/state_part.lua",
        'use("patch")(value, write.steps, is_exact)',
        'use("patch")(use("patch")(value, write.steps, is_exact), write.steps, is_exact)',
    ),
    "order": Mutation(
        "`order` is ignored",
        "messaging/queues/lua/lib/queue.lua",
        'if is_early or sub.rules.order ~= "none" or sub.rules.debounce then',
        "if is_early or sub.rules.debounce then",
    ),
    "delays": Mutation(
        "`notbefore` is ignored",
        "messaging/queues/lua/lib/queue.lua",
        "    ready_at = entry.notbefore,\n",
        "",
    ),
    "leases": Mutation(
        "a lease grants one permit too many",
        "work/leases/lua/acquire_lease.lua",
        "is_within(args.permits - lease.count,",
        "is_within(args.permits + 1 - lease.count,",
    ),
    "once": Mutation(
        "a key that is done can be claimed",
        "work/once/lua/claim_once.lua",
        'if state == "absent" or (',
        'if state == "absent" or state == "done" or (',
    ),
    "budgets": Mutation(
        "a bucket fills half as fast again",
        "messaging/budgets/lua/lib/budget.lua",
        "local refill = elapsed * limit.rate / limit.per",
        "local refill = 1.5 * elapsed * limit.rate / limit.per",
    ),
    "proxy": Mutation(
        "a proxied call costs no request",
        "providers/proxy/account.py",
        "cost=_amounts(cost),",
        'cost=_amounts({**cost, "requests": 0}),',
    ),
    "joins": Mutation(
        "a join starts after its first need",
        "work/runs/lua/lib/task.lua",
        "or 0) < spec.quorum then",
        "or 0) < math.min(1, spec.quorum) then",
    ),
    "jobs": Mutation(
        "a second webhook is announced too",
        "work/jobs/lua/lib/job.lua",
        "  if self.outcome then return end",
        '  if self.outcome then return self:announce("sidecar.job." .. self.outcome, "again", self:data()) end',
        handoffs=4000,  # it takes a job that is registered before both of its webhooks, and no fault in their way
    ),
    "watches": Mutation(
        "a watcher that catches up misses one change in 10",
        "work/state/lua/read_changes.lua",
        "== args.prefix then",
        "== args.prefix and revision % 10 > 0 then",
    ),
    "schemas": Mutation(
        "data that does not fit is let in",
        "messaging/schemas/service.py",
        "        if verdict.objection:\n            subject =",
        "        if is_binary:\n            subject =",
    ),
    "artifacts": Mutation(
        "a download's chunks are reversed",
        "messaging/artifacts/api.py",
        "await response.write(chunk)",
        "await response.write(chunk[::-1])",
    ),
    "audit": Mutation(
        "a block names the wrong hash",
        "ops/audit/blocks.py",
        "Header(head.hash, ",
        "Header(head.hash[::-1], ",
    ),
    "steps": Mutation(
        "a step takes a later result in place of its first",
        "work/steps/lua/take_step.lua",
        "local step = work and steps.get(work, args.name)",
        "local step = work and not (args.start and args.start.outcome) and steps.get(work, args.name) or nil",
        losses=("flush",),
    ),
    "waits": Mutation(
        "a sleep that is over also times out",
        "work/steps/lua/tend_steps.lua",
        "not step.is_cut_short then return steps.finish(",
        "not step.is_cut_short then steps.finish(",
        losses=("flush",),
    ),
    "early_events": Mutation(
        "a new step does not look back in the log",
        "work/steps/lua/lib/waits.lua",
        "step.after, step.through = math.min(step.after, top), top > step.after and top or nil",
        "step.after = top",
        losses=("flush",),
    ),
    "replays": Mutation(
        "a recording that one dispatch has had is not given to the next",
        "work/steps/lua/lib/calls.lua",
        "request.used = claim.fence, 0 end",
        "request.used = claim.fence, request.used or 0 end",
        losses=("flush",),
    ),
    "slots": Mutation(
        "a schedule passes over the slot after each third",
        "work/schedules/lua/tend_schedule.lua",
        "state.cursor = args.fire.slot",
        "state.cursor = args.fire.slot + (args.fire.slot % 3000 == 0 and 1000 or 0)",
        losses=("flush",),
    ),
    "undos": Mutation(
        "the task that was done first is undone first",
        "work/runs/lua/lib/undo.lua",
        'run:key("undoable"), -1, -1)',
        'run:key("undoable"), 0, 0)',
        losses=("flush",),
    ),
    "archives": Mutation(
        "a run comes back from the archive without its results",
        "work/archive/lua/lib/run_keys.lua",
        'if kind == "hash" then redis.call("HSET"',
        'if kind == "hash" and not string.find(key, "run_results") then redis.call("HSET"',
        losses=("flush",),
    ),
    "charges": Mutation(
        "a call that has used less than its estimate is charged a third less",
        "work/spending/lua/settle_cost.lua",
        "local bill = {",
        "if reservation and args.usage and args.usage[1] < reservation.estimate then\n"
        "  args.usage[1] = math.floor(args.usage[1] * 2 / 3)\n"
        "end\n"
        "local bill = {",
        losses=("flush",),
    ),
    "caps": Mutation(
        "a call is let through without regard to what others have reserved",
        "work/spending/lua/reserve_cost.lua",
        "cap.spent + reservations.under(cap.id) + estimate",
        "cap.spent + estimate",
        losses=("flush",),
    ),
    "tenant_limits": Mutation(
        "a tenant may have one delivery too many",
        "work/tenants/lua/lib/turns.lua",
        "return limit and limit - use(",
        "return limit and limit + 1 - use(",
        losses=("flush",),
    ),
    "erasures": Mutation(
        "an erasure leaves the artifacts",
        "ops/erasure/removing.py",
        'remove_unless_named(await self._noted("artifacts"))',
        "remove_unless_named([])",
        losses=("flush",),
    ),
    "output": Mutation(
        "a failed attempt's text is not taken back",
        "work/output/lua/lib/output_work.lua",
        'self:close({ kind = "reset" })',
        'self:close({ kind = "closed" })',
    ),
    "mcp_calls": Mutation(
        "a tool ignores the Idempotency-Key",
        "work/mcp/tools.py",
        "self._longest_wait, self._call.idempotency_key)",
        "self._longest_wait, None)",
        also=(("work/mcp/tools.py", "(key := outer.idempotency_key)", "(key := None)"),),
    ),
    "a2a_calls": Mutation(
        "a repeated message begins another run",
        "work/a2a/tasks.py",
        "        is_new = False\n",
        "        is_new = False\n"
        '        await self._runs.submit(f"{task_id}-{self._kernel.now()}", request, None, None, is_id_fresh=False)\n',
    ),
    "sent_events": Mutation(
        "one event in 19 from another region is passed over",
        "messaging/regions/receiving.py",
        '"module": value and EVENT_MODULE,',
        '"module": value and EVENT_MODULE if message.stamp % 19 else None,',
        has_regions=True,
    ),
    "remote_tasks": Mutation(
        "home takes a task's outcome twice",
        "work/remote_tasks/lua/lib/task_reports.lua",
        '  task:finish("done", outcome)\n',
        '  task:finish("done", outcome)\n' * 2,
        has_regions=True,
    ),
    "global_counters": Mutation(
        "another region's patch is applied twice",
        "work/global_spaces/lua/lib/global_key.lua",
        "  if not value then return false end\n",
        "  if not value then return false end\n  value = Key.patched(value, steps)\n",
        has_regions=True,
    ),
    "convergence": Mutation(
        "patches are applied in the order in which they arrive",
        "work/global_spaces/lua/lib/global_key.lua",
        "if steps and patch.id < self:last_id() then",
        "if false then",
        has_regions=True,
    ),
    "world_leases": Mutation(
        "each region decides by itself",
        "api/travel.py",
        "        if await self.is_home(region):",
        "        if True:",
        has_regions=True,
    ),
    "remote_caps": Mutation(
        "a remote task's calls reserve nothing at home",
        "work/spending/lua/lib/home_caps.lua",
        "if run.is_undo then return nil end",
        "if run then return nil end",
        has_regions=True,
    ),
    "writes_stand": Mutation(
        "a call is answered before the journal has it",
        "core/redis/scripts.py",
        "        if not (report and report.waits):",
        "        if True:",
        losses=("flush",) * 3,
    ),
    "reads_stand": Mutation(
        "a read does not wait for the journal",
        "core/lua/runtime/dispatch.lua",
        "(call.is_early or request.unjournalled)",
        '(call.is_early or request.unjournalled or request.script == "read_state")',
        losses=("flush",) * 6,
    ),
    "rebuilds": Mutation(
        "only a rebuild from nothing is announced",
        "core/journal/lua/replay_journal.lua",
        "if state.is_wiped or state.replayed then",
        "if state.is_wiped then",
        losses=("rollback",),
    ),
    "reopens": Mutation(
        "an empty Redis waits for `sidecar recover`",
        "core/safety/gate.py",
        "    return JOURNAL.feature in diagnosis.level.features and ",
        "    return diagnosis.finding is not Finding.REDIS_LOST and JOURNAL.feature in diagnosis.level.features and ",
        losses=("flush",),
    ),
    "unconditional_append": Mutation(
        "records are appended without the expected sequence",
        "core/journal/messages.py",
        '{"Nats-Expected-Last-Sequence": str(after)}',
        "None",
        losses=("split",),
        backends=UnderSentinel,
    ),
    "no_marker": Mutation(
        "a new primary opens without a marker",
        "core/journal/journal.py",
        "            last = await self.stream.mark(end.head.epoch, status.generation, term)",
        "            pass",
        also=(
            ("core/journal/journal.py", " and status.is_marked and ", " and "),
            ("core/journal/lua/replay_journal.lua", " and state.is_marked and ", " and "),
        ),
        losses=("split",),
        backends=UnderSentinel,
    ),
    "numbers_not_ids": Mutation(
        "Redis's records are compared with the journal's by number, and not by id",
        "core/journal/lua/lib/journal_replay.lua",
        "if known > 0 and not has_same_pieces(message, known) then",
        "if false then",
        losses=("rollback-forked",) * 5,
    ),
    "unrecorded_command": Mutation(
        "HDEL is not recorded",
        "core/journal/lua/lib/journal_recorder.lua",
        "  if READS[command] or ",
        '  if READS[command] or command == "HDEL" or ',
        losses=("flush",),
    ),
    "resumes": Mutation(
        "a job whose webhook is lost is never polled",
        "work/jobs/lua/lib/job.lua",
        "polls.schedule(job, job.created_at + job.sla_ms)",
        "polls.cancel(job)",
    ),
    "no_500": Mutation(
        "an outage is answered with a 500",
        "api/http/app.py",
        "            return problem_reply(error, forwards)",
        "            return problem_reply(SidecarError() if error.status == 503 else error, forwards)",
    ),
    "no_traceback": Mutation(
        "a refusal is logged as an exception",
        "api/http/app.py",
        "        except SidecarError as error:\n",
        '        except SidecarError as error:\n            log.exception("refused")\n',
    ),
}
PATIENCE, PATIENCE_WITH_LOSSES = 20, 45
# The seed's first faults are outages, which the mutant of `no_500` needs.
SEED, FAULTS = 236, 2


def try_mutants(checks: Iterable[str], folder: Path, say: Callable[[str], None]) -> bool:
    """Whether each check found a violation in its own mutant. Having too little to check does not count."""
    survivors = 0
    for check in checks:
        mutation, product = MUTATIONS[check], folder / check
        package = shutil.copytree(ROOT / "sidecar", product / "sidecar")
        for file, source in mutation.sources().items():
            (package / file).write_text(source)
        plan = replace(mutation.plan(), product=product)
        failed = _violations(plan, product)
        if failed and check not in CHECKS and (anyway := _violations(mutation.plan(), product / "unchanged")):
            say(f"UNSURE    {check}: the unchanged product fails {', '.join(anyway)} in the same run")
            survivors += 1
        elif check in failed or (failed and check not in CHECKS):
            # Most checks fail if the namespace stays closed, and `reopens` says why.
            violations = failed[next(it for it in (check, "reopens", *failed) if it in failed)]
            say(f"caught    {check}: {mutation.effect} (by {', '.join(failed)})")
            say(f"          {violations[0][:150]} ({len(violations)} in all)")
            shutil.rmtree(product)
        else:
            say(f"SURVIVED  {check}: {mutation.effect}")
            survivors += 1
    return not survivors


def _violations(plan: Plan, folder: Path) -> dict[str, list[str]]:
    folder.mkdir(exist_ok=True)
    findings = judge(Facts(run_trial(plan, folder)))
    return {name: finding.violations for name, finding in findings.items() if finding.violations}
