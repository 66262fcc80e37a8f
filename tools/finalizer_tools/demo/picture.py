"""Runs the demo and saves what it printed, as the SVG file that the argument names."""

import re
import sys
from pathlib import Path

from rich.console import Console

from finalizer_tools.demo import story

if __name__ == "__main__":
    console = Console(record=True, width=92)
    story.run(console)
    svg = console.export_svg(title="finalizers demo", unique_id="demo")
    # rich refers to a font on the web; a reader's own monospace font does as well.
    Path(sys.argv[1]).write_text(re.sub(r"(?s)\s*(@font-face \{.*?\}|<!--.*?-->)", "", svg))
