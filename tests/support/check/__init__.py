"""Operators for `finalizers check` to judge, and their backend."""

import sys
from pathlib import Path

HERE = Path(__file__).parent
CRD, SAMPLE = HERE / "crd.yaml", HERE / "sample.yaml"
UPDATE, PARENT, RBAC = HERE / "update.yaml", HERE / "parent.yaml", HERE / "rbac.yaml"


def bucket_operator(*traits):
    """The command for an operator with these flaws or habits. With none it is sound."""
    return [sys.executable, "-IS", str(HERE / "bucket_operator.py"), *traits]


KOPF_OPERATOR = [sys.executable, "-m", "kopf", "run", "-A", "--standalone", HERE / "with_kopf.py"]

# Each flaw of bucket_operator.py, a trial that finds it, and the problem that this trial must name.
FLAWS = {
    "no-finalizer": ("lifecycle", "leaked"),
    "never-releases": ("lifecycle", "stuck"),
    "wears-out": ("many-lives", "stuck"),
    "child-once": ("crash-api/create/before-write-2/resume", "unfinished"),
    "only-if-empty": ("other-finalizers/present", "unprotected"),
    "forgets-old-spec": ("update/undisturbed", "leaked"),
    "present-spec-only": ("update/then-delete", "leaked"),
    "takes-over": ("foreign", "destroyed"),
    "finalizer-last": ("crash-api/create/before-write-1/delete", "leaked"),
    "missing-is-an-error": ("crash-api/create/after-write-1/delete", "stuck"),
    "creates-once": ("crash-api/create/after-write-1/resume", "unfinished"),
    "id-in-status": ("crash-api/create/before-write-2/resume", "duplicated"),
    "marks-afterwards": ("crash-backend/create/after-change-1/delete", "leaked"),
    "relies-on-memory": ("operator-down", "leaked"),
    "gives-up": ("outage/delete", "leaked"),
    "stale-list": ("other-finalizers/removed", "revived"),
    "overwrites-briefly": ("other-finalizers/removed", "lost"),
    "stale-index": ("other-finalizers/added", "lost"),
    "deletes-by-name": ("same-spec/other-name", "destroyed"),
    "needs-secret": ("namespace", "stuck"),
    "bare-name": ("finalizer-name", "unqualified"),
    "silent": ("blocked-deletion", "silent"),
    "no-fence": ("late-request/1", "leaked"),
    "destroys-with-crd": ("crd-deletion", "destroyed"),
    "hangs-with-crd": ("crd-deletion", "stuck"),
}
