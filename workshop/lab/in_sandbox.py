"""What `finalizers sandbox start ledger-operator` imports.

The sandbox knows an operator only as a Controller to import. So in the operator's own process,
where WORKSHOP_OPERATOR is set, the import runs the learner's file instead and never returns.
"""

import os
import sys
from pathlib import Path

from lab.run import run
from lab.step_up import controller

__all__ = ["controller"]

if file := os.environ.get("WORKSHOP_OPERATOR"):
    if not Path(file).exists():
        sys.exit(f"this exercise has no {Path(file).name}")
    run(Path(file).resolve())
    sys.exit()
