"""Lives and deaths of objects under faults, judged at the backends. `make chaos` runs this."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.testing import eventually
from support.chaos.faults import Faults
from support.chaos.judge import Judge
from support.chaos.network import Network
from support.chaos.report import struck, totals
from support.chaos.setup import ChaosSetup
from support.chaos.stories import PATIENCE, Stuck
from support.chaos.undo import StoriesWithUndo

STORIES_AT_ONCE = 45
LIFETIMES_PER_FAULT = 6
MOST_LIFETIMES = 100_000
TICK = 0.4
STORES = {"moto": "s3", "minio": "minio"}
NAME_SERVERS = {"builtin": "dns", "bind": "bind"}


class Run:
    """The seed fixes the stories and the order and length of the faults, but not their timing."""

    def __init__(self, setup, seed, lifetimes):
        self._setup, self._seed, self._wanted = setup, seed, lifetimes
        self._jitter = random.Random(f"{seed} jitter")
        self._running, self._chosen, self._lifetimes = [], 0, 0
        self._stuck = []
        self.judge = Judge(setup)
        self.faults = Faults(setup, random.Random(f"{seed} faults"), self._note)
        self._network = Network(setup, seed, self._note)
        self.stories = StoriesWithUndo(setup, self._network, self.faults)

    def run(self, progress=lambda ended: None):
        moved, moved_at = None, time.monotonic()
        while self._running or self.faults.busy or self._wants_more():
            self.faults.mend()
            if self.faults.is_up("apiserver"):
                self.stories.look()
                self._begin_stories()
                self._running = [story for story in self._running if self._advance(story)]
            pause = self._jitter.uniform(0, TICK)  # The operators are at work on what just began.
            time.sleep(pause)
            self.faults.strike()
            time.sleep(TICK - pause)
            progress(ended := self.stories.ended.total())
            if ended != moved:
                moved, moved_at = ended, time.monotonic()
            elif time.monotonic() - moved_at > PATIENCE + 10:
                raise Failure(f"nothing has moved for {PATIENCE} s: a component did not come back")
        self._network.calm()
        eventually(lambda: not self._network.is_holding())
        return self._verdict()

    def struck(self):
        return struck(self._setup, self._network, self.faults, self.stories)

    def _wants_more(self):
        return self._lifetimes < self._wanted and not self._stuck

    def _begin_stories(self):
        """Faults keep pace with lifetimes, so that a slow machine gets as many as a quick one."""
        while self._wants_more() and len(self._running) < STORIES_AT_ONCE:
            if len(self.faults.due) > 1:
                return
            self._chosen += 1
            rng = random.Random(f"{self._seed} story {self._chosen}")
            story, lifetimes = self.stories.choose(rng, self._chosen)
            self._running.append(story)
            for _ in range(lifetimes):
                self._lifetimes += 1
                if self._lifetimes % LIFETIMES_PER_FAULT == 0:
                    self.faults.draw()

    def _advance(self, story):
        try:
            next(story)
        except StopIteration:
            return False
        except Stuck as stuck:
            self._stuck.append(str(stuck))
            return False
        return True

    def _verdict(self):
        """Deferred cleanups get time to finish. The last look is with the operators stopped."""
        with suppress(AssertionError):
            eventually(lambda: self.judge.verdict().clean, timeout=90)
        for pair in self._setup.replicas.values():
            for name in pair:
                self._setup.sandbox.stop(name)
        verdict = self.judge.verdict()
        verdict.stuck += self._stuck
        verdict.touched += self.stories.harmed
        verdict.lost += self.stories.lost
        return verdict

    def _note(self, text):
        with (self._setup.sandbox.directory / "logs/faults.log").open("a") as log:
            log.write(f"{time.strftime('%H:%M:%S', time.gmtime())} {text}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lifetimes", type=int, default=1000)
    parser.add_argument("--s3", choices=STORES, default="moto")
    parser.add_argument("--dns", choices=NAME_SERVERS, default="builtin")
    parser.add_argument("--versioning", choices=["on", "off"], default="on")
    parser.add_argument("--logs", type=Path, required=True, help="where to keep the logs")
    options = parser.parse_args()
    if not 0 < options.lifetimes <= MOST_LIFETIMES:
        parser.error(f"--lifetimes must be from 1 to {MOST_LIFETIMES}")
    started, told = time.monotonic(), set()

    def progress(ended):
        if (hundreds := ended // 100) not in told:
            told.add(hundreds)
            print(f"{time.monotonic() - started:4.0f} s: {ended} lifetimes", flush=True)

    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox.create(Path(folder) / "chaos", dns=NAME_SERVERS[options.dns]) as sandbox,
    ):
        try:
            setup = ChaosSetup(sandbox, STORES[options.s3], options.versioning == "on")
            with closing(setup):
                run = Run(setup, options.seed, options.lifetimes)
                verdict = run.run(progress)
        finally:
            shutil.copytree(sandbox.directory / "logs", options.logs, dirs_exist_ok=True)
            print(f"The logs are in {options.logs}.")
    backends = f"{options.s3} with versioning {options.versioning}, {options.dns} DNS"
    print(f"seed {options.seed}, {backends}, {time.monotonic() - started:.0f} s")
    counts = {"lifetimes": run.stories.ended, "faults": run.faults.done} | run.struck()
    print(*(totals(*each) for each in counts.items()), sep="\n")
    print(f"{run.stories.waited} objects waited for data past the end of its window")
    print(f"{len(run.judge.before)} things that had to survive")
    print(verdict)
    return 0 if verdict.clean else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
