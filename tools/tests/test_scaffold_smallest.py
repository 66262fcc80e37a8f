"""The operator that `finalizers new` starts from keeps the promises."""

import shutil
import subprocess

import pytest

from finalizer_tools.testing import ClusterError


@pytest.fixture(scope="module")
def root(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root") / "it's here"
    folder.mkdir()
    env = {"FINALIZERS_ROOT": folder, "FINALIZERS_RESYNC": "1s"}
    name = sandbox.add_operator("finalizer_tools.scaffold.smallest.main:controller", env=env)
    yield folder
    sandbox.remove(name)


@pytest.fixture
def create(cluster, namespace, root):
    def create(name="first", directory=namespace):
        header = {"apiVersion": "smallest.example.com/v1alpha1", "kind": "Smallest"}
        metadata = {"name": name, "namespace": namespace}
        return cluster.apply(header | {"metadata": metadata, "spec": {"directory": directory}})

    return create


def delete(cluster, body):
    cluster.delete(body)
    cluster.wait_gone(body)


def test_deleting_a_duplicate_leaves_the_original_data(cluster, root, namespace, create):
    first = cluster.wait_ready(create())
    (root / namespace / "data").write_text("mine")
    delete(cluster, cluster.wait_reason(create("second"), "Conflict"))
    assert (root / namespace / "data").read_text() == "mine"
    delete(cluster, first)
    assert not (root / namespace).exists()


def test_an_unmarked_directory_is_neither_taken_nor_removed(cluster, root, namespace, create):
    (root / namespace).mkdir()
    delete(cluster, cluster.wait_reason(create(), "Conflict"))
    assert list((root / namespace).iterdir()) == []


@pytest.mark.parametrize("directory", ["..", "a/b", "/a", ".hidden"])
def test_a_directory_outside_the_root_is_refused_at_apply(create, directory):
    with pytest.raises(ClusterError, match=r"spec\.directory"):
        create(directory=directory)


def test_a_directory_removed_by_hand_is_lost_and_not_made_again(cluster, root, namespace, create):
    body = cluster.wait_ready(create())
    by_hand = ["sh", "-c", body["status"]["holds"][0]["command"]]
    subprocess.run(by_hand, check=True)
    cluster.wait_reason(body, "Lost")
    (root / namespace).mkdir()
    assert subprocess.run(by_hand, capture_output=True).returncode
    delete(cluster, body)
    assert (root / namespace).exists()


def test_a_missing_root_is_not_taken_for_gone(cluster, root, namespace, create):
    body = cluster.wait_ready(create())
    away = root.rename(root.with_name("unmounted"))
    try:
        cluster.delete(body)
        cluster.wait(body, lambda now: now["status"]["cleanup"]["reason"] == "RootMissing")
    finally:
        away.rename(root)
    cluster.wait_gone(body)
    assert not (root / namespace).exists()


def test_a_removal_that_was_cut_short_is_finished(cluster, root, namespace, create):
    body = cluster.wait_ready(create())
    aside = (root / namespace).rename(root / f".{body['metadata']['uid']}")
    shutil.move(aside / ".owner.json", aside / "data")
    delete(cluster, body)
    assert not aside.exists()
