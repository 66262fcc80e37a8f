"""Runs one deletion through an outage, and saves it as the SVG file that the argument names."""

import re
import sys
import tempfile
from pathlib import Path

from rich.console import Console

from finalizer_tools.demo.narrator import Narrator
from finalizer_tools.demo.outside import Outside
from finalizer_tools.demo.story import shop
from finalizer_tools.sandbox.core import Sandbox


def one_deletion(say: Narrator, sandbox: Sandbox) -> None:
    database = sandbox.cluster.create(
        shop("Database") | {"apiVersion": "database.example.com/v1alpha1", "spec": {"name": "shop"}}
    )
    sandbox.cluster.wait_ready(database)

    say.kill("postgres")
    say.kubectl("delete database shop --wait=false", quiet=True)
    sandbox.cluster.wait(database, lambda now: now["status"]["cleanup"]["advice"])
    say.finalizers("why database/shop")
    say.start("postgres")
    say.kubectl("wait --for=delete database/shop", quiet=True)
    outside = Outside(sandbox)
    say.check(
        "the object has gone, and PostgreSQL has dropped its database and its role",
        (outside.databases(), outside.roles()),
        ([], []),
    )


if __name__ == "__main__":
    console = Console(record=True, width=200)
    folder = Path(tempfile.mkdtemp(prefix="finalizers-demo-"))
    with Sandbox.create(folder, "database-operator") as sandbox:
        one_deletion(Narrator(console, sandbox), sandbox)
    # Leave room below the last line and beside the longest, so that nothing is cut off.
    console.print()
    console.width = max(map(len, console.export_text(clear=False).splitlines())) + 1
    svg = console.export_svg(title="A deletion during an outage", unique_id="demo")
    # rich refers to a font on the web; a reader's own monospace font does as well.
    Path(sys.argv[1]).write_text(re.sub(r"(?s)\s*(@font-face \{.*?\}|<!--.*?-->)", "", svg))
