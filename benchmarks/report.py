"""Results as Markdown tables, which read well on a terminal too."""

from collections.abc import Mapping

from benchmarks.results import Figure, Result


def render_result(result: Result) -> str:
    header = ["", "", "median", "min to max", "sidecar ÷ this"]
    rows = [_figure_row(figure) for figure in result.figures]
    if all(figure.sidecar_ratio is None for figure in result.figures):
        was_repeated = any(len(figure.values) > 1 for figure in result.figures)
        header = header[:4] if was_repeated else ["", "", "value"]
        rows = [row[: len(header)] for row in rows]
    parts = [f"## {result.title}", _table(header, rows)]
    if cpu := result.cpu_us_per_handoff:
        roles = list(dict.fromkeys(role for own in sorted(cpu.values(), key=len, reverse=True) for role in own))
        rows = [
            [
                name,
                *(f"{own[role]:,.0f}" if role in own else "" for role in roles),
                f"{sum(own.values()):,.0f}",
                f"{result.handoffs[name]:,}",
            ]
            for name, own in cpu.items()
        ]
        parts.append(_table(["CPU µs per handoff", *roles, "total", "handoffs"], rows))
    return "\n\n".join(parts)


def target_rows(results: Mapping[str, Result]) -> list[list[str]]:
    return [
        [f"`{scenario}`", it.name, number(it.value), f"{it.bound} {it.limit:g}", "met" if it.met else "MISSED"]
        for scenario, result in results.items()
        for it in result.targets
    ]


def render_targets(rows: list[list[str]]) -> str:
    return "## Targets\n\n" + _table(["scenario", "", "measured", "target", ""], rows)


def _figure_row(figure: Figure) -> list[str]:
    spread = f"{number(min(figure.values))} to {number(max(figure.values))}" if len(figure.values) > 1 else ""
    ratio = "" if figure.sidecar_ratio is None else f"{figure.sidecar_ratio:.2f}"
    return [figure.metric, figure.subject, number(figure.median), spread, ratio]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
