"""Showing a run, once or as it changes."""

from collections.abc import Iterator

from rich.console import Console
from rich.live import Live

from sidecar.cli.output import say
from sidecar.cli.runs.drawing import draw
from sidecar.cli.runs.models import Run, Task
from sidecar.cli.runs.wording import capped_line, change_line, headline, stall_line

_MOST_CHANGE_LINES = 20


def show(run: Run, fold: bool) -> None:
    Console().print(draw(run, fold), soft_wrap=True)


def watch(runs: Iterator[Run], fold: bool) -> Run:
    """Returns the last."""
    console, run = Console(), next(runs)
    if not run.has_ended:
        run = _redraw(console, run, runs, fold) if console.is_interactive else _narrate(run, runs, fold)
    show(run, fold)
    return run


def _redraw(console: Console, first: Run, runs: Iterator[Run], fold: bool) -> Run:
    run = first
    # Transient, because it is cut to the screen, and the last drawing should be whole.
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        for run in runs:
            drawing = draw(run, fold)
            drawing.no_wrap, drawing.overflow = True, "crop"
            live.update(drawing, refresh=True)
    return run


def _narrate(last: Run, runs: Iterator[Run], fold: bool) -> Run:
    show(last, fold)
    say()
    for run in runs:
        changed = [name for name, task in run.tasks.items() if _gist(task) != _gist(last.tasks.get(name))]
        if fold and len(changed) > _MOST_CHANGE_LINES:
            say(headline(run))
        else:
            for name in changed:
                say(change_line(name, run.tasks[name]))
        if run.stalled and run.stalled != last.stalled:
            say(stall_line(run.stalled))
        if run.is_held_by_cap and not last.is_held_by_cap:
            say(capped_line(run))
        last = run
    say()
    return last


def _gist(task: Task | None) -> object:
    return task and (task.state, task.attempt, task.no_subscriber, task.waiting_for)
