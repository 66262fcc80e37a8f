"""A kopf operator on `Finalizer`, whose resources are files. $STAGE picks its decorators.

A handler fails for as long as the file `fail-<handler>-<object>` exists.
"""

import os
from pathlib import Path

import kopf

from finalizers import Finalizer

FOLDER, STAGE = Path(os.environ["FOLDER"]), os.environ["STAGE"]
KIND = ("plain.test", "v1", "chits")


def called(handler, name):
    with (FOLDER / "calls").open("a") as calls:
        print(handler, name, file=calls)
    if (FOLDER / f"fail-{handler}-{name}").exists():
        raise kopf.PermanentError(f"{handler} is refused")


def create(name, meta, spec, patch, **_):
    patch.status["held"] = ",".join(meta["finalizers"])
    called("create", name)
    (FOLDER / f"{name}.chit").write_text(str(spec.get("size")))
    return {"file": f"{name}.chit"}


async def label(name, status, patch, **_):
    called("label", name)
    child = {}
    kopf.adopt(child)
    patch.status["child"] = child["metadata"]["ownerReferences"][0]["name"]
    patch.status["saw"] = status["create"]["file"]


async def close(name, **_):
    called("close", name)


def drop(name, status, **_):
    called("drop", name)
    if made := status.get("create"):
        (FOLDER / made["file"]).unlink(missing_ok=True)


if STAGE == "before":
    kopf.on.create(*KIND)(create)
    kopf.on.delete(*KIND)(drop)
else:
    chits = Finalizer(*KIND, name="plain.test/cleanup", replacing=["plain.test/old"])
    chits.on_apply(create)
    chits.on_apply(label)
    chits.on_cleanup(lambda **kwargs: close(**kwargs))  # As a plain decorator would wrap it.
    chits.on_cleanup(drop)

if STAGE == "beside":
    maps = Finalizer(
        "", "v1", "configmaps", name="plain.test/cleanup", when=lambda labels, **_: "chit" in labels
    )
    maps.on_apply(lambda name, **_: called("map", name))
    maps.on_cleanup(lambda name, **_: called("unmap", name))

    @kopf.on.create(*KIND)
    def greet(name, **_):
        called("greet", name)

    @kopf.on.delete(*KIND, labels={"farewell": kopf.PRESENT})
    def farewell(name, **_):
        if (FOLDER / "wait").exists():
            called("waiting", name)
            raise kopf.TemporaryError("not yet", delay=0.2)
        called("farewell", name)


@kopf.on.startup()
def configure(settings, **_):
    settings.scanning.disabled = STAGE == "confined"
    if STAGE == "same-name":
        settings.persistence.finalizer = "plain.test/cleanup"
