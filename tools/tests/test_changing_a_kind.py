"""What docs/changing-a-kind.md promises."""

from copy import deepcopy
from dataclasses import replace

import yaml
from click.testing import CliRunner

from finalizers import command_line, manifests
from support import widgets


def with_second_version(crd, name="v2"):
    crd = deepcopy(crd)
    [first] = crd["spec"]["versions"]
    crd["spec"]["versions"].append(deepcopy(first) | {"name": name, "storage": False})
    return crd


def from_file(tmp_path, text):
    (tmp_path / "crds.yaml").write_text(text)
    return replace(widgets.controller, crd=tmp_path / "crds.yaml")


def test_each_crd_in_the_file_takes_the_place_of_the_generated_one(tmp_path):
    generated = manifests.crds(widgets.controller)
    managed, backend = map(with_second_version, generated)
    both = f"---\n{yaml.safe_dump_all([backend, managed])}---\n"
    assert manifests.crds(from_file(tmp_path, both)) == [managed, backend]
    assert manifests.crds(from_file(tmp_path, yaml.safe_dump(backend))) == [generated[0], backend]


def test_a_crd_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path):
    managed, backend = map(yaml.safe_dump, manifests.crds(widgets.controller))
    for text, cause in [
        ("a: [", "cannot read the CRDs in"),
        (f"{managed}---\nkind: Secret", "document 2 of"),
        (f"{managed}---\n{managed}", "widgets.widgets.test twice"),
        (backend.replace("name: v1", "name: v2"), "lacks the version v1"),
        (backend.replace("self == oldSelf", "'true'"), "the rule self == oldSelf on spec.path"),
    ]:
        result = CliRunner().invoke(command_line(from_file(tmp_path, text)), ["crds"])
        assert result.exit_code == 1
        assert cause in result.stderr
