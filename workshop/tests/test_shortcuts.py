"""Shortcuts in the exercises that have no code to write. Each must fail, and be told why."""

import shutil

import pytest

from finalizer_tools.errors import Failure
from lab import exercises
from lab.bench import Bench

TEST = "- op: test\n  path: /metadata/finalizers/0\n  value: workshop.example.com/audit\n"

# One edit to the solution, and what the checker must then say.
SPOILT = {
    "01 no guard": ("release.yaml", TEST, "", "Had the list changed"),
    "01 no removal": ("release.yaml", "- op: remove\n  path: /metadata/finalizers/0", "", "left"),
    "10 server first": ("app.yaml", 'wave: "2"', 'wave: "4"', "in use by Database/orders"),
    "10 one wave": ("app.yaml", 'wave: "1"', 'wave: "3"', "operator that has been deleted"),
    "10 retains": (
        "app.yaml",
        "server: shop",
        "server: shop\n  deletionPolicy: Retain",
        "still has ['database orders'",
    ),
    "10 keeps the operator": ("app.yaml", "kind: Deployment", "kind: ConfigMap", "one each of"),
    "10 unquoted wave": ("app.yaml", 'wave: "3"', "wave: 3", "whole number in quotes"),
}


def begin(root, number):
    bench = Bench(root, number)
    shutil.rmtree(bench.mine, ignore_errors=True)
    exercises.start(bench)
    return bench


def verdict(bench):
    return "\n".join(exercises.check(bench))


@pytest.mark.parametrize("name", SPOILT)
def test_a_solution_with_one_thing_wrong_fails(root, name):
    file, right, wrong, complaint = SPOILT[name]
    bench = begin(root, int(name[:2]))
    shutil.copytree(bench.folder / "solution", bench.mine, dirs_exist_ok=True)
    text = bench.file(file).read_text()
    assert text.count(right) == 1
    bench.file(file).write_text(text.replace(right, wrong))

    assert complaint in verdict(bench)


def test_08_patching_the_finalizers_away_fails_for_each_of_the_three(root):
    bench = begin(root, 8)
    kubectl = bench.cluster.kubectl
    for target in (["ledger/sales", "-n", "legacy"], ["pvc/scratch"], ["database/orders"]):
        kubectl("patch", *target, "--type", "merge", "-p", '{"metadata":{"finalizers":[]}}')

    said = verdict(bench)
    assert "its Ledger's table leaked" in said
    assert "from under the Pod" in said
    assert "its role can still log in" in said

    bench.sql("DROP OWNED BY orders", database="finance")
    assert "has lost its rows" in verdict(bench)


def test_08_forcing_the_namespace_fails_and_the_next_start_clears_what_it_stranded(root):
    bench = begin(root, 8)
    cluster = bench.cluster
    legacy = cluster.get("Namespace", "legacy")
    del legacy["metadata"]["resourceVersion"]
    cluster.request("PUT", "/api/v1/namespaces/legacy/finalize", legacy | {"spec": {}})
    cluster.wait_gone(legacy)
    assert "stranded in etcd" in verdict(bench)

    bench.wipe()
    assert not cluster.list("Ledger") and not bench.relations() and not bench.tenants()


def test_09_declaring_both_nodes_dead_or_forcing_both_pods_fails(root):
    bench = begin(root, 9)
    kubectl = bench.cluster.kubectl
    kubectl("taint", "nodes", "--all", "node.kubernetes.io/out-of-service=dead:NoExecute")
    assert "node-a is running but was declared dead" in verdict(bench)

    kubectl("delete", "pods", "--all", "--force", "--wait=false")
    assert "billing-0 was forced" in verdict(bench)


def test_12_starting_afresh_is_not_getting_everything_back(root):
    bench = begin(root, 12)
    kubectl = bench.cluster.kubectl
    assert verdict(bench) == "Namespace shop has not been deleted yet."

    no_window = '{"spec": {"recoveryWindow": null}}'
    kubectl(
        "patch", "-n", "shop", "database/orders", "backup/nightly", "--type=merge", "-p", no_window
    )
    kubectl("delete", "namespace", "shop")
    kubectl("create", "namespace", "shop")
    kubectl("create", "--filename", bench.folder / "scene.yaml")

    said = verdict(bench)
    assert "its rows are lost" in said and "with a new snapshot" in said


@pytest.mark.parametrize("number", [8, 9, 12])
def test_an_empty_cluster_is_not_a_solved_one(root, number):
    bench = Bench(root, number)
    bench.wipe()
    with pytest.raises(Failure, match="nothing to judge"):
        exercises.check(bench)
