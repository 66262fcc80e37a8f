"""What `make workshop-*` runs."""

import os
import shutil
import sys
from pathlib import Path

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.folder import Folder
from finalizer_tools.sandbox.processes import printable
from finalizer_tools.sandbox.teardown import tear_down
from finalizer_tools.testing import ClusterError
from lab import exercises
from lab.bench import Bench, prepare, sandbox_path

ROOT = Path(__file__).resolve().parents[1]
POINT_THE_SHELL = "source workshop/mine/env"


def up() -> None:
    path = sandbox_path(ROOT)
    if Folder(path).is_sandbox():
        prepare(Sandbox(path), ROOT)
    else:
        with Sandbox.create(path, "postgres", keep=True) as sandbox:
            prepare(sandbox, ROOT)
    print(f"The sandbox is up. In each shell that you use, run: {POINT_THE_SHELL}")


def down() -> None:
    if (folder := Folder(sandbox_path(ROOT))).is_sandbox():
        tear_down(folder)
    (ROOT / "mine/env").unlink(missing_ok=True)
    print("The sandbox is gone. Your files are still in workshop/mine.")


def start(bench: Bench) -> None:
    # The pages go on to delete Databases and Pods with plain kubectl.
    if os.environ.get("KUBECONFIG") != str(bench.sandbox.kubeconfig):
        raise Failure(f"kubectl in this shell would reach another cluster; run: {POINT_THE_SHELL}")
    exercises.start(bench)
    if bench.operators:
        bench.run_operators()
    files = f" Your files are in workshop/mine/{bench.number}." if bench.mine.exists() else ""
    print(f"Exercise {bench.number} is ready.{files}")


def reset(bench: Bench) -> None:
    if bench.mine.exists():
        earlier = bench.mine.with_suffix(".before-reset")
        shutil.rmtree(earlier, ignore_errors=True)
        bench.mine.rename(earlier)
        print(f"Your edits are now in workshop/mine/{earlier.name}.")
    start(bench)


def run(bench: Bench) -> None:
    if not bench.operators:
        raise Failure(f"exercise {bench.number} has no operator to run")
    bench.run_operators()
    for name in bench.operators:
        print(f"Restarted {name}. Its log: finalizers sandbox logs -f {name}")


def check(bench: Bench) -> None:
    if problems := exercises.check(bench):
        lines = [f"Exercise {bench.number} is not done yet:", *(f"- {each}" for each in problems)]
        sys.exit(printable("\n".join(lines).encode()))
    print(f"Exercise {bench.number} is done.")


def main(command: str, number: str = "") -> None:
    if command in ("up", "down"):
        return {"up": up, "down": down}[command]()
    if not number.strip().isdecimal() or int(number) not in exercises.ALL:
        raise Failure(f"name an exercise from 1 to 12, as in `make workshop-{command} N=3`")
    action = {"start": start, "reset": reset, "run": run, "check": check}[command]
    return action(Bench(ROOT, int(number)))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (Failure, ClusterError, AssertionError) as failure:
        sys.exit(f"error: {failure}")
