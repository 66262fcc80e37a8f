"""Run the scenarios in rounds that take turns, and print each figure's median and range."""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.compare.comparison import THINGS, Comparison
from benchmarks.compare.scenarios import CONTENDERS, SCENARIOS, USUAL, backlog
from benchmarks.compare.targets import TARGETS, Rounds
from finalizer_tools.sandbox.core import Sandbox
from finalizers import Client

OBJECTS = 1000


async def measure(sandbox: Sandbox, options: argparse.Namespace) -> Rounds:
    results: Rounds = {}
    async with Client.connect(str(sandbox.kubeconfig)) as client:
        comparison = Comparison(sandbox, client, options.objects)
        await backlog(comparison, "ours", 50)  # Warms the API server, and settles the backends.
        for name in options.only:
            scenario = SCENARIOS[name]
            contenders = [each for each in scenario.contenders if each not in options.without]
            async with scenario.setting(comparison):
                for turn in range(options.rounds):
                    shift = turn % len(contenders)  # Nobody always goes first.
                    for contender in contenders[shift:] + contenders[:shift]:
                        figures = await scenario.run(comparison, contender)
                        results.setdefault(name, {}).setdefault(contender, []).append(figures)
                        rounded = {key: round(value, 3) for key, value in figures.items()}
                        print(name, contender, rounded, file=sys.stderr)
            assert not [each async for each in client.list(THINGS)]
    return results


def spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def show(rounds: Rounds) -> bool:
    """Print the tables. Returns whether the median of every target that was measured meets it."""
    console, met = Console(width=160), True
    for name, contenders in rounds.items():
        table = Table(name, *contenders, box=None)
        for figure in contenders["ours"][0]:
            columns = ([run[figure] for run in runs] for runs in contenders.values())
            table.add_row(figure, *map(spread, columns))
        console.print(table, "")
    table = Table("target", "measured", "at most", "", box=None)
    for target in TARGETS:
        if values := target.values(rounds):
            missed = statistics.median(values) > target.at_most
            met &= not missed
            verdict = "MISSED" if missed else "met"
            table.add_row(target.name, spread(values), f"{target.at_most:.2f}", verdict)
        else:
            table.add_row(target.name, "", f"{target.at_most:.2f}", "not run")
    console.print(table)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=USUAL)
    parser.add_argument("--without", nargs="+", choices=sorted(CONTENDERS - {"ours"}), default=[])
    parser.add_argument("--rounds", type=int, choices=range(1, 21), default=3, metavar="1..20")
    parser.add_argument(
        "--objects", type=int, default=OBJECTS, help="failover and large have 10 times as many"
    )
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"))
    parser.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    options = parser.parse_args()
    if options.objects < 1 or (options.check and options.objects != OBJECTS):
        parser.error(f"--objects must be positive, and {OBJECTS} for --check")
    with tempfile.TemporaryDirectory() as folder, Sandbox.create(Path(folder, "s")) as sandbox:
        rounds = asyncio.run(measure(sandbox, options))
    options.json.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(json.dumps({"objects": options.objects, "rounds": rounds}, indent=2))
    met = show(rounds)
    sys.exit(options.check and not met)


main()
