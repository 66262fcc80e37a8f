"""Names, durations, selectors, schemas and stored formats. None of these needs a cluster."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import finalizers as f
from finalizers import manifests
from finalizers.api.failures import one_line
from finalizers.api.schema import spec_schema
from finalizers.leftovers.record import KEY, Leftover
from finalizers.shapes.cloud import Receipt
from finalizers.shapes.companion import Companion
from support import notes, shapes, widgets
from support.widgets import controller

SAMPLES = Path(__file__).parent / "samples"
seeded = settings(derandomize=True, max_examples=100, database=None, deadline=None)


def test_a_finalizer_is_derived_from_the_group_unless_it_is_named():
    assert controller.finalizer == "widgets.test/cleanup"
    assert replace(controller, finalizer="acme.io/scrap").finalizers == (
        "acme.io/scrap",
        "old-cleanup",
    )


@pytest.mark.parametrize(
    "name",
    [
        "cleanup",
        "acme/cleanup",
        "Acme.io/x",
        "acme.io/",
        "acme.io/a/b",
        "acme.io/x\n",
        "a.io/" + "x" * 64,
    ],
)
def test_a_bad_finalizer_name_fails_when_the_controller_is_defined(name):
    with pytest.raises(ValueError, match="invalid finalizer name"):
        replace(controller, finalizer=name)


@pytest.mark.parametrize("earlier", ["acme.io/old", ["widgets.test/cleanup"]])
def test_earlier_names_are_a_list_without_the_current_one(earlier):
    with pytest.raises(ValueError, match="earlier"):
        replace(controller, earlier_finalizers=earlier)


def test_a_backend_field_that_could_change_is_refused():
    with pytest.raises(ValueError, match=r"spec\.colour .* Immutable"):
        replace(controller, backends=replace(controller.backends, field="colour"))


class Unselective(f.Unowned):
    resource = f.Resource("v1", "Service")


class LocalShelf(f.Backend):
    resource = f.Resource("widgets.test/v1", "LocalShelf")


@pytest.mark.parametrize(
    ("base", "mistake", "said"),
    [
        (controller, {"steps": [notes.NamedNote()]}, "put a resource in ensure"),
        (controller, {"finalize": []}, "finalize must be a Group"),
        (controller, {"sweep": notes.write_note}, "`async def` that yields"),
        (controller, {"backends": replace(controller.backends, kind=LocalShelf)}, "cluster-scoped"),
        (shapes.namespaces, {"finalizer": ""}, "a finalizer in your own domain"),
        (shapes.namespaces, {"kind": Unselective}, "which objects are its own"),
        (shapes.namespaces, {"earlier_finalizers": ["kopf.zalando.org/x"]}, "any kopf operator's"),
        (shapes.namespaces, {"crd": Path("crd.yaml")}, "cannot install its CRD"),
        (shapes.namespaces, {"late_calls_harm_successors": False}, "the same uid"),
    ],
)
def test_a_shape_that_cannot_work_is_refused_when_it_is_defined(base, mistake, said):
    with pytest.raises(ValueError, match=said):
        replace(base, **mistake)


def test_controllers_that_cannot_share_a_process_are_refused():
    class Other(f.Settings): ...

    with pytest.raises(ValueError, match="only one Controller for Widget"):
        f.command_line([controller, controller])
    with pytest.raises(ValueError, match="the same settings class"):
        f.command_line([controller, replace(shapes.mirrors, settings=Other)])


@seeded
@given(*[st.integers(0, 999_999)] * 3)
def test_a_duration_is_the_sum_of_its_parts(hours, minutes, secs):
    assert f.seconds(f"{hours}h{minutes}m{secs}s") == hours * 3600 + minutes * 60 + secs


@pytest.mark.parametrize("text", ["", "90", "1d", "-1s", "1.5h", "1 h"])
def test_anything_else_is_no_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        f.seconds(text)


@pytest.mark.parametrize(
    ("operator", "values", "expected"),
    [
        ("In", ["a"], [True, False, False]),
        ("NotIn", ["a"], [False, True, True]),
        ("Exists", [], [True, True, False]),
        ("DoesNotExist", [], [False, False, True]),
    ],
)
def test_selectors_mean_what_they_mean_in_kubernetes(operator, values, expected):
    selector = f.LabelSelector(
        matchExpressions=[{"key": "k", "operator": operator, "values": values}]
    )
    assert [selector.matches(labels) for labels in ({"k": "a"}, {"k": "b"}, {})] == expected


def test_an_optional_immutable_field_is_refused():
    class Spec(f.ManagedSpec):
        place: Annotated[str, f.Immutable] | None = None

    class Thing(f.Managed):
        resource = f.Resource("things.test/v1", "Thing")
        spec: Spec

    with pytest.raises(ValueError, match=r"Thing\.spec\.place is Immutable"):
        manifests.crds(f.Controller(Thing, steps=[], finalize=f.Group("none", [])))


@pytest.mark.parametrize("offered", [True, False])
def test_the_crds_have_a_recovery_window_only_if_the_operator_offers_it(offered):
    crds = manifests.crds(replace(widgets.controller, offer_recovery_window=offered))
    specs = [spec_schema(crd)["properties"] for crd in crds]
    assert ["recoveryWindow" in spec for spec in specs] == [offered, offered]


def test_an_owner_mark_of_version_1_opens_whole():
    text = (SAMPLES / "owner-v1.json").read_text()
    assert str(f.Owner.parse(text)) == text.strip()


@pytest.mark.parametrize("text", [None, "", "mine", "[]", b"\xff", '{"version": 2}'])
def test_anything_else_is_no_mark(text):
    assert f.Owner.parse(text) is None


def test_a_mark_is_ours_only_with_our_uid_and_cluster():
    owner = f.Owner.parse((SAMPLES / "owner-v1.json").read_text())
    assert owner.owns(owner.model_copy(update={"provisioned": False}))
    assert not owner.owns(owner.model_copy(update={"uid": "another"}))
    assert not owner.owns(owner.model_copy(update={"cluster": "a-clone"}))


def test_a_short_mark_keeps_its_form_and_tells_clusters_apart():
    owner = f.Owner.parse((SAMPLES / "owner-v1.json").read_text())
    assert owner.short == json.loads((SAMPLES / "receipt-v1.json").read_text())["tag"]
    assert re.fullmatch("[a-z0-9-]{1,63}", owner.short)
    assert owner.model_copy(update={"cluster": "a-clone"}).short != owner.short


@pytest.mark.parametrize("model", [Companion, Receipt])
def test_a_companion_and_a_receipt_of_version_1_open_whole(model):
    stored = json.loads((SAMPLES / f"{model.__name__.lower()}-v1.json").read_text())
    assert model.model_validate(stored).to_body() == stored


def test_a_leftover_record_of_version_1_opens_whole():
    text = (SAMPLES / "leftover-v1.json").read_text()
    stored = Leftover.parse({"data": {KEY: text}}).to_configmap("anywhere")
    assert json.loads(stored["data"][KEY]) == json.loads(text)


@seeded
@given(st.text())
def test_no_text_can_forge_a_log_line(text):
    assert one_line(text).isprintable()


def test_the_docs_cover_every_public_name_setting_and_reason():
    package = Path(f.__file__).parent
    readme = (package.parent / "README.md").read_text()
    api = (package.parents[2] / "docs/api.md").read_text()
    source = "".join(path.read_text() for path in package.rglob("*.py"))
    reasons = set(
        re.findall(
            r'(?:Blocked|Wait|Stop|cls|__init__)\([^()]*?"([A-Z][a-z]+[A-Z]\w+|Conflict)"', source
        )
    )
    assert len(reasons) > 10
    assert [each for each in reasons if f"`{each}`" not in readme] == []
    assert [x for x in f.Settings.model_fields if f"`FINALIZERS_{x.upper()}`" not in readme] == []
    assert [name for name in f.__all__ if not re.search(rf"`{name}\b", api)] == []
