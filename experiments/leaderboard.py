"""Print the Markdown tables of docs/benchmark.md from the output folders of `dcgc benchmark`."""

from itertools import zip_longest
from typing import Annotated

from typer import Argument, Option

from dcgc_jax.benchmark.report.boards import Board, arrange, conditions
from dcgc_jax.benchmark.report.leaderboard import change, heading, summary
from dcgc_jax.benchmark.report.leaderboard import leaderboard as ranking
from dcgc_jax.benchmark.results import load_results
from dcgc_jax.cli.app import run_script
from dcgc_jax.report.tables import Entry, Table

RIVALS = ("dcgc+ts", "auto")


def with_calibration(board: Board) -> Table:
    """The leaderboard, and beside it ECE and NLL before and after TS, or the intervals."""
    if board.regression:
        columns = [("conformal", key) for key in ("coverage", "interval_width")]
    else:
        columns = [(method, key) for key in ("ece", "nll") for method in ("uncalibrated", "ts")]
    table = ranking(board)
    methods = [entrant.methods for entrant in board.entrants]
    methods += [{}] * (len(table.rows) - len(methods))
    rows = [
        [*row, *(summary(board, own.get(method, ()), key, sd=False) for method, key in columns)]
        for row, own in zip(table.rows, methods, strict=True)
    ]
    more = [heading(board, key) + " after ts" * (method == "ts") for method, key in columns]
    return Table(board.title, [*table.headings, *more], rows)


def by_depth(board: Board) -> Table | None:
    """The score by depth, with and without residuals, of the models that were run both ways."""
    cells: dict[tuple[str, bool], dict[int, Entry]] = {}
    shared = board.conditions.split(", ")
    for entrant in board.entrants:
        first = entrant.own[0]
        others = [c for c in conditions(first) if not c.startswith(("depth", "no residual"))]
        name = ", ".join([first["model"], *(c for c in others if c not in shared)])
        score = summary(board, entrant.own, "score")
        cells.setdefault((name, first["residual"]), {})[first["depth"]] = score
    cells = {key: own for key, own in cells.items() if (key[0], not key[1]) in cells}
    depths = sorted({depth for own in cells.values() for depth in own})
    rows: list[list[Entry]] = [
        [name, "yes" if residual else "no", *map(cells[name, residual].get, depths)]
        for name, residual in sorted(cells, key=lambda key: (key[0], not key[1]))
    ]
    title = f"{board.title}: {heading(board, 'score')} by depth"
    return (
        Table(title, ["Model", "Residual", *(f"L = {d}" for d in depths)], rows) if rows else None
    )


def against_ts(board: Board) -> Table | None:
    keys = ["score", "ece", "nll"]
    keys += ["posterior_distance"] * ("posterior_distance" in board.entrants[0].own[0])
    columns = [(method, key) for method in RIVALS for key in keys]
    rows: list[list[Entry]] = [
        [entrant.label, *values]
        for index, entrant in enumerate(board.entrants)
        if any(values := [change(board, index, *column) for column in columns])
    ]
    headings = ["Model", *(f"{method}: Δ {heading(board, key)}" for method, key in columns)]
    title = f"{board.title}: paired differences from ts, ± 95% interval"
    return Table(title, headings, rows) if rows else None


def in_brief(board: Board) -> Table:
    """`with_calibration`, then the distance to a known posterior and each rival's gain in NLL."""
    table, entrants = with_calibration(board), board.entrants
    columns: dict[str, list[Entry]] = {}
    for method in ("ts", *RIVALS):
        records = [entrant.methods.get(method, ()) for entrant in entrants]
        if method != "ts":
            columns[f"Δ NLL, {method}"] = [
                change(board, i, method, "nll") for i in range(len(entrants))
            ]
        columns[f"To posterior %, {method}"] = [
            summary(board, own, "posterior_distance", sd=False) for own in records
        ]
    columns = {name: own for name, own in columns.items() if any(own)}
    rules = [None] * (len(table.rows) - len(entrants))
    more = zip(*([*own, *rules] for own in columns.values()), strict=True)
    rows = [[*row, *own] for row, own in zip_longest(table.rows, more, fillvalue=())]
    return Table(board.title, [*table.headings, *columns], rows)


def leaderboard(
    folders: Annotated[list[str], Argument(help="--out folders of dcgc benchmark.")],
    brief: Annotated[bool, Option(help="One table per task.")] = False,
) -> None:
    """Print each task's leaderboard, then the depth comparisons, then the differences from TS."""
    boards = arrange(map(load_results, folders))
    for build in (in_brief,) if brief else (with_calibration, by_depth, against_ts):
        for table in filter(None, map(build, boards)):
            print(table.markdown())


if __name__ == "__main__":
    run_script(leaderboard)
