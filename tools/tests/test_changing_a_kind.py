"""What docs/changing-a-kind.md promises."""

import json
import os
import subprocess
from copy import deepcopy
from dataclasses import replace

import pytest
import yaml
from click.testing import CliRunner

from finalizer_tools.sandbox import programs
from finalizer_tools.scaffold.service_server import AccountServer
from finalizer_tools.testing import eventually
from finalizers import command_line, manifests
from support import changed_kind, widgets
from support.doctor import finalizers
from support.shelves import conditions, remove, uid

SECOND_RELEASE = """
from dataclasses import replace
from pathlib import Path
from support.changed_kind import second

controller = replace(second, crd=Path(__file__).with_name("crds.yaml"))
"""


def with_second_version(crd, name="v2"):
    crd = deepcopy(crd)
    [first] = crd["spec"]["versions"]
    crd["spec"]["versions"].append(deepcopy(first) | {"name": name, "storage": False})
    return crd


def from_file(tmp_path, text, encoding="utf-8"):
    (tmp_path / "crds.yaml").write_text(text, encoding)
    return replace(widgets.controller, crd=tmp_path / "crds.yaml")


def test_each_crd_in_the_file_takes_the_place_of_the_generated_one(tmp_path):
    generated = manifests.crds(widgets.controller)
    managed, backend = map(with_second_version, generated)
    both = f"---\n{yaml.safe_dump_all([backend, managed])}---\n"
    assert manifests.crds(from_file(tmp_path, both)) == [managed, backend]
    assert manifests.crds(from_file(tmp_path, yaml.safe_dump(backend))) == [generated[0], backend]


UNQUOTED = """
    12:30 1:30.5 = 2024-01-31 2024-01-31T10:00:00Z y n Y N yes no on Off yEs true ~ null nULL
    1e3 1.5E-3 .5 1. 1_000 0 -0 +7 010 08 0o17 0x1F 0b11 1.2.3 1e e3 0x v1 100m
""".split()  # noqa: SIM905


def as_kubectl_reads(text):
    command = [
        programs.find("kubectl"),
        "patch",
        "--local",
        "--type=merge",
        "-p={}",
        "-ojson",
        "-f-",
    ]
    env = {"KUBECONFIG": os.devnull}
    return json.loads(subprocess.check_output(command, input=text, env=env, text=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_crd_file_means_what_it_means_to_kubectl(tmp_path, encoding):
    values = "".join(f"\n- {each}" for each in UNQUOTED)
    text = f"{yaml.safe_dump(manifests.crds(widgets.controller)[0])}keys: {{200: a}}\nx:{values}"
    expected = as_kubectl_reads(text)
    as_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": [expected]}, indent="\t")
    for each in (text, as_list):
        assert manifests.crds(from_file(tmp_path, each, encoding))[0] == expected


def test_kubectl_reads_the_printed_crd_as_it_was_given(tmp_path):
    crd = manifests.crds(widgets.controller)[0] | {"x": dict(zip(UNQUOTED, UNQUOTED, strict=True))}
    result = CliRunner().invoke(command_line(from_file(tmp_path, json.dumps(crd))), ["crds"])
    assert as_kubectl_reads(result.stdout.partition("\n---\n")[0]) == crd


def test_a_crd_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path):
    managed, backend = map(yaml.safe_dump, manifests.crds(widgets.controller))
    for text, cause in [
        ("a: [", "cannot read the CRDs in"),
        ("# To come.", "has no CRD in it"),
        (f"{managed}---\nkind: Secret", "document 2 of"),
        (f"{managed}---\n{managed}", "widgets.widgets.test twice"),
        (backend.replace("name: v1", "name: v2"), "lacks the version v1"),
        (backend.replace("self == oldSelf", "'true'"), "the rule self == oldSelf on spec.path"),
    ]:
        result = CliRunner().invoke(command_line(from_file(tmp_path, text)), ["crds"])
        assert result.exit_code == 1
        assert cause in result.stderr


@pytest.fixture
def server(sandbox, cluster):
    """The first release is running on it."""
    name = sandbox.add_operator("support.changed_kind:first")
    with AccountServer() as running:
        secret = {"token": running.token}
        backend = cluster.add_backend("LoginServer", {"url": running.url}, secret, "default")
        yield running
        cluster.delete(backend)
        cluster.wait_gone(backend)
        sandbox.remove(name)


@pytest.mark.slow
def test_what_the_first_release_made_is_cleaned_up_after_both_kinds_have_changed(
    sandbox, cluster, namespace, server, tmp_path, monkeypatch
):
    def create(name, **spec):
        header = {"apiVersion": "changing.test/v1", "kind": "Login"}
        meta = {"name": name, "namespace": namespace}
        return cluster.apply(header | {"metadata": meta, "spec": {"account": name} | spec})

    def tool(*arguments):
        done = finalizers(cluster.kubeconfig, *arguments)
        assert not done.err.startswith("error"), done.err
        return done.out

    live, kept, terminating, stripped = map(create, ["live", "kept", "terminating", "stripped"])
    gone, undone = (create(name, recoveryWindow="1h") for name in ("gone", "undone"))
    for each in (live, kept, terminating, stripped, gone, undone):
        cluster.wait_ready(each)
    remove(cluster, gone)
    sandbox.remove("login-operator")
    cluster.patch(stripped, {"metadata": {"finalizers": None}})
    cluster.delete(stripped)
    cluster.delete(terminating)

    crds = [with_second_version(crd, "v1") for crd in manifests.crds(changed_kind.second)]
    (tmp_path / "crds.yaml").write_text(yaml.safe_dump_all(crds))
    (tmp_path / "second_release.py").write_text(SECOND_RELEASE)
    monkeypatch.syspath_prepend(tmp_path)
    sandbox.add_operator("second_release:controller")

    cluster.wait_gone(terminating)
    assert "contact" in conditions(cluster.wait_reason(kept, "InvalidSpec"))["Ready"]["message"]
    cluster.wait_ready(cluster.patch(kept, {"spec": {"contact": "ops"}}))
    remove(cluster, undone)
    eventually(lambda: not server.accounts["undone"]["enabled"])
    undone = cluster.wait_ready(create("undone", contact="ops", adopt=True))

    cluster.wait_reason(live, "InvalidSpec")
    server.token, token = "changed", server.token
    cluster.delete(live)
    cluster.wait_reason(live, "BadCredentials")
    advice = tool("why", "login/live", "-n", namespace)
    assert "correct the token" in advice and "create it again" not in advice
    server.token = token
    cluster.wait_gone(live)

    eventually(lambda: uid(stripped) in (each["owner"]["uid"] for each in cluster.leftovers()))
    assert sorted(server.accounts) == ["gone", "kept", "stripped", "undone"]
    for each in (gone, stripped):
        tool("leftovers", "reap", uid(each), "--yes")
    for each in (kept, undone):
        remove(cluster, each)
    eventually(lambda: not server.accounts)
