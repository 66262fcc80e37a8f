"""python -m finalizer_tools.charts MODULE:CONTROLLER FOLDER"""

import argparse
import pkgutil
from pathlib import Path

from finalizer_tools.charts import write

parser = argparse.ArgumentParser("python -m finalizer_tools.charts", description=write.__doc__)
parser.add_argument("controller", metavar="MODULE:CONTROLLER")
parser.add_argument("folder", type=Path, help="the chart, beside a copy of operator-library")
parser.add_argument("--version", default="0.1.0", help="of the chart and its image (%(default)s)")
arguments = parser.parse_args()
try:
    controller = pkgutil.resolve_name(arguments.controller)
except (ImportError, AttributeError, ValueError) as error:
    parser.error(f"cannot load {arguments.controller}: {error}")
write(controller, arguments.folder, version=arguments.version)
