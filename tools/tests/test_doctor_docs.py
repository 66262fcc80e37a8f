"""Every shell command in the runbook and the reference works in the situation that it is for."""

import re
from pathlib import Path

import pytest

import finalizer_tools.doctor
from finalizer_tools.testing import eventually
from support.doctor import unique
from support.installation import Installation
from support.kinds import Databases

pytestmark = pytest.mark.slow

pytest_plugins = ["support.doctor_fixtures"]

DOCS = Path(__file__).parents[2] / "docs"


def sections():
    for page in ("runbook.md", "commands.md"):
        for section in re.split(r"^#+ ", (DOCS / page).read_text(), flags=re.MULTILINE):
            if lines := "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).splitlines():
                heading = section.partition("\n")[0]
                yield pytest.param(heading, lines, id=heading)


def settings(scratch, request):
    return scratch.held("settings", finalizers=["example.org/archive"])


def namespace(scratch, request):
    settings(scratch, request)
    return scratch.terminate(scratch.whole_namespace())


def web_pod(scratch, request):
    return scratch.overdue(scratch.pod(scratch.node(f"node-{scratch.namespace}"), "web-0"))


def claim(scratch, request):
    data, _ = scratch.bound_claim("data")
    scratch.pod(scratch.node(), "web-0", claim=data)
    return scratch.terminate(data)


def new_database(scratch, name, **spec):
    scratch.sandbox.ensure("database-operator")
    spec |= {"server": "default", "name": name}
    return scratch.make("database.example.com/v1alpha1", "Database", "orders", spec=spec)


def ready_database(scratch, request, **spec):
    return scratch.cluster.wait_ready(new_database(scratch, unique("db"), **spec))


def deleted_database(scratch, request):
    orders = ready_database(scratch, request, recoveryWindow="24h")
    scratch.cluster.delete(orders)
    scratch.cluster.wait_gone(orders)
    return orders


def unmarked_database(scratch, request):
    scratch.sandbox.ensure("database-operator")
    name = unique("db")
    Databases(Installation.of(scratch.sandbox)).plant_for_import({"spec": {"name": name}})
    return new_database(scratch, name)


def backup_of_deleted_settings(scratch, request):
    scratch.sandbox.ensure("backup-operator")
    settings = scratch.make("v1", "ConfigMap", "settings")
    nightly = scratch.make("backup.example.com/v1alpha1", "Backup", "nightly", spec={})
    scratch.cluster.wait_ready(nightly)
    scratch.cluster.delete(settings)
    return nightly


def database(scratch, request):
    orders = ready_database(scratch, request)
    scratch.sandbox.kill("postgres")
    return scratch.cluster.wait(scratch.terminate(orders), lambda now: now["status"]["cleanup"])


def leftover(scratch, request):
    queues = request.getfixturevalue("queues")
    return queues.configmap(queues.record(scratch))


# For each section: what it starts from, what its commands print, and whether that object goes.
SITUATIONS = {
    "Find the cause": (settings, "example.org/archive: waits for its controller", False),
    "Keep the data": (database, "is Deferred", True),
    "Clean up later": (database, "Stored the Deferred leftover", True),
    "A namespace": (namespace, "/settings", False),
    "Waiting for other objects": (claim, "web-0 uses the claim", False),
    "Someone else's finalizer": (settings, "Removed example.org/archive", True),
    "A Pod": (web_pod, "is silent", False),
    "The Node is dead, and will be repaired": (web_pod, "tainted", False),
    "The Node is dead for good": (web_pod, "deleted", False),
    "The Node is dead, and one Pod cannot wait": (web_pod, "Force-deleted", True),
    "Undo a deletion": (deleted_database, "condition met", False),
    "Restore a namespace": (backup_of_deleted_settings, "configmap/settings created", False),
    "Rotate a Database's password": (ready_database, "annotated", False),
    "Pause an object": (ready_database, "condition met", False),
    "Import an existing resource": (unmarked_database, "Approved", False),
    "stuck": (settings, "configmap/settings", False),
    "watch": (lambda scratch, _: scratch.configmap(), "", False),
    "why": (settings, "reason: ForeignFinalizer", False),
    "preview": (claim, "retained: volume", False),
    "release": (settings, "Removed example.org/archive", True),
    "Many objects": (settings, "Removed example.org/archive from 1 object", True),
    "leftovers": (leftover, "may now adopt", True),
}


@pytest.mark.parametrize(("heading", "lines"), list(sections()))
def test_the_commands_work(heading, lines, scratch, request):
    arrange, printed, goes = SITUATIONS[heading]
    subject = arrange(scratch, request)
    output = ""
    for line in lines:
        line = line.replace("shop", scratch.namespace).replace(
            "node-3", f"node-{scratch.namespace}"
        )
        run = scratch.type(line.replace("kubectl finalizers", "finalizers"), answer="y\n")
        assert "error: " not in run.err, line
        output += run.out
    assert printed in output
    assert (scratch.cluster.read(subject) is None) == goes
    if arrange is database:
        scratch.sandbox.start("postgres")
        listing = "leftovers", "-n", scratch.namespace, "-o", "json"
        eventually(lambda: not scratch.run(*listing).json["items"])


def test_the_reference_lists_every_reason_that_why_gives():
    source = "".join(
        p.read_text() for p in Path(finalizer_tools.doctor.__file__).parent.glob("*.py")
    )
    starts = r"Finding\(|Users\(|reason, state = \(|else \(|finding\.reason(?:, [\w.]+)? = "
    given = set(re.findall(rf'(?:{starts})\s*"(\w+)"', source)) - {"RemovesAPIServer"}  # preview's
    section = (DOCS / "commands.md").read_text().partition("| Reason |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", "".join(row.split("|")[1] for row in section.splitlines()[1:]))
    assert given == set(listed)
