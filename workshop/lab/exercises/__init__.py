"""Each exercise's scene and checks. A check raises `Wrong` to say what is still wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lab.bench import Bench, Wrong
from lab.exercises import (
    gitops,
    giving_up,
    lifecycle,
    naming,
    on_call,
    owners,
    silent_node,
    teardown,
    undo,
    unseen,
    watching,
)


class Exercise(NamedTuple):
    checks: Sequence[Callable[[Bench], None]]
    set_scene: Callable[[Bench], None] | None = None


ALL = {
    1: Exercise(watching.CHECKS, watching.set_scene),
    2: Exercise([lifecycle.LEAK]),
    3: Exercise([lifecycle.RACES]),
    4: Exercise([teardown.TRIALS]),
    5: Exercise([owners.TRIALS]),
    6: Exercise([naming.TRIALS]),
    7: Exercise([giving_up.TRIALS]),
    8: Exercise(on_call.CHECKS, on_call.set_scene),
    9: Exercise(silent_node.CHECKS, silent_node.set_scene),
    10: Exercise(gitops.CHECKS),
    11: Exercise([unseen.TRIALS]),
    12: Exercise(undo.CHECKS, undo.set_scene),
}


def start(bench: Bench) -> None:
    bench.wipe()
    bench.copy_starter()
    if set_scene := ALL[bench.number].set_scene:
        set_scene(bench)


def check(bench: Bench) -> list[str]:
    """What is still wrong. Nothing means done."""
    bench.end_outages()
    problems: list[str] = []
    for each in ALL[bench.number].checks:
        try:
            each(bench)
        except Wrong as wrong:
            problems += wrong.args
    return list(dict.fromkeys(problems))
