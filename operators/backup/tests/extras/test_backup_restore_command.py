"""What the restore command prints, and what it makes of a bad archive."""

import gzip
import hashlib
import io
import json
import tracemalloc

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from backup_operator.backend import archive
from backup_operator.backend.folder import ARCHIVE
from backup_operator.extras.printing import as_yaml
from backup_operator.extras.restore import manifests
from support.backup import HERE, configmap, owner, pack, run

SAMPLE = (HERE / "samples/v1" / ARCHIVE).read_bytes()
LINES = gzip.decompress(SAMPLE).splitlines(keepends=True)


def restored(packed):
    contents = archive.Contents(io.BytesIO(packed))
    return map(as_yaml, manifests(contents, None, pytest.fail, everything=False))


def with_line(line):
    """An archive with a right checksum, in which `line` follows a good object."""
    text = b"".join([*LINES[:2], line, b"\n"])
    summary = {"objects": 2, "sha256": hashlib.sha256(text).hexdigest()}
    return gzip.compress(text + json.dumps(summary).encode() + b"\n", 1)


def with_value(value):
    return with_line(LINES[1].rstrip()[:-1] + b',"x":' + value + b"}")


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.dictionaries(st.text(), st.text()), max_size=3))
def test_any_text_comes_back_unchanged(datas):
    bodies = [configmap("shop", "a", data=data) for data in datas]

    printed = "".join(restored(pack(bodies)))

    assert list(yaml.safe_load_all(printed)) == bodies
    assert printed.replace("\n", "").isprintable()


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


WORDS = st.sampled_from(["Yes", "NO", "on", "Off", "true", "FALSE", "Null", "e1", "word"])


VALUES = st.recursive(
    SCALARS | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS | st.text(), inner)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(VALUES)
def test_any_value_is_printed_as_itself(value):
    body = configmap("shop", "a", x=value)

    assert yaml.safe_load(as_yaml(body)) == body


def test_the_deepest_and_the_longest_that_a_snapshot_can_hold_are_restored():
    # The API server's answer to a list has two more levels, and its parser stops at 200.
    deep = json.loads('{"a":[' * 98 + '["no"]' + "]}" * 98)
    punctuation = '\\",[{:' * 600_000  # In a string, it is no value.
    bodies = [configmap("shop", "deep", x=deep), configmap("shop", "long", x=punctuation)]

    printed = "".join(restored(pack(bodies)))

    assert list(yaml.load_all(printed, yaml.CSafeLoader)) == bodies


@pytest.mark.slow
def test_an_object_with_as_many_values_as_etcd_has_room_for_is_restored():
    crowded = configmap("shop", "crowded", x=[[]] * ((2 << 20) // 3))

    (printed,) = restored(pack([crowded]))

    assert printed.count("- []") == len(crowded["x"])


@pytest.mark.parametrize("ending", ["/", "", f"/{ARCHIVE}", "/\r\n"])
def test_a_version_1_archive_is_restored_however_its_url_ends(store, ending):
    store.put(f"a/b/{ARCHIVE}", SAMPLE)

    result = run(store, "restore", f"s3://{store.bucket}/a/b{ending}")

    assert list(yaml.safe_load_all(result.stdout)) == [
        configmap("shop", "logo", binaryData={"logo.png": "AP8="}),
        configmap("shop", "settings", data={"currency": "€"}),
    ]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (SAMPLE[:-3], "is truncated"),
        (b"", "is damaged"),
        (b"plain text", "is damaged"),
        (SAMPLE + b"more", "is damaged"),
        (gzip.compress(b"".join(LINES[:-1])), "checksum"),
        (gzip.compress(b"".join(LINES[:1] + LINES[2:])), "checksum"),
        (gzip.compress(b"".join(LINES).replace(b"currency", b"curremcy")), "checksum"),
        (gzip.compress(b'{"version":2}\n'), "version 2"),
        (gzip.compress(LINES[0] + bytes(33 << 20), 1), "32 MiB"),
    ],
    ids=["cut", "empty", "text", "longer", "no end", "no line", "edited", "newer", "huge line"],
)
def test_nothing_is_printed_from_a_bad_archive(store, content, complaint):
    store.put(f"a/{ARCHIVE}", content)

    result = run(store, "restore", f"s3://{store.bucket}/a/")

    assert (result.exit_code, result.stdout) == (1, "")
    assert complaint in result.stderr and len(result.stderr.splitlines()) == 1


CRAFTED = {
    "has no header": lambda: gzip.compress(b"[" * 100_000 + b"\n"),
    "it has no header": lambda: gzip.compress(b"[" + b"[]," * (10 << 20) + b"0]\n", 1),
    "line 3 is not an object with": lambda: with_line(b"{}"),
    "is not an object with": lambda: with_line(LINES[1].replace(b"namespace", b"x").rstrip()),
    "line 3 is not JSON": lambda: with_line(b"junk"),
    "is not JSON": lambda: with_value(b'"\\ud800"'),
    "over 200 levels": lambda: with_value(b"[" * 400 + b"]" * 400),
    "over 2,000,000": lambda: with_value(b"[" + b"[]," * (10 << 20) + b"0]"),
    "keys and values": lambda: with_value(b"[" + b'"",' * (10 << 20) + b"0]"),
    "has over 2,000,000": lambda: with_value(b'["\\\\",' + b"0," * (2 << 20) + b'""]'),
}


@pytest.mark.parametrize("complaint", CRAFTED)
def test_a_crafted_archive_is_refused_in_little_memory_with_nothing_printed(store, complaint):
    store.put(f"a/{ARCHIVE}", CRAFTED[complaint]())

    tracemalloc.start()
    try:
        result = run(store, "restore", f"s3://{store.bucket}/a/")
        assert tracemalloc.get_traced_memory()[1] < 150 << 20
    finally:
        tracemalloc.stop()

    assert (result.exit_code, result.stdout) == (1, "")
    assert complaint in result.stderr and len(result.stderr.splitlines()) == 1


def test_a_url_without_the_uid_names_the_archive_if_there_is_only_one(store):
    location = store.client()
    first, second = location.folder(owner()), location.folder(owner())
    url = location.named(owner()).url
    store.put(first.archive, SAMPLE)
    store.put(second.mark_key)
    assert "currency" in run(store, "restore", url).stdout

    store.put(second.archive, SAMPLE)
    result = run(store, "restore", url)

    assert (result.exit_code, result.stdout) == (1, "")
    assert first.url in result.stderr and second.url in result.stderr


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("s3://{bucket}/nothing/", "there is no archive"),
        ("s3://no-such-bucket/a/", "NoSuchBucket"),
        ("s3://{bucket}/", "is not like"),
        ("{bucket}/a/", "is not like"),
        ("", "is not like"),
    ],
)
def test_a_wrong_url_is_explained(store, url, complaint):
    result = run(store, "restore", url.format(bucket=store.bucket))

    assert result.exit_code and not result.stdout and complaint in result.stderr


def test_restoring_without_credentials_says_which_to_set(store):
    del store.env["AWS_ACCESS_KEY_ID"], store.env["AWS_SECRET_ACCESS_KEY"]

    assert "AWS_PROFILE" in run(store, "restore", f"s3://{store.bucket}/a/").stderr


def test_a_folder_of_either_layout_is_restored(store):
    for sample in ("v1", "v2"):
        under = "shop/nightly/" if sample == "v1" else ""
        for file in (HERE / "samples" / sample).rglob("*.*"):
            key = file.relative_to(HERE / "samples" / sample)
            store.put(f"{sample}/{under}{key}", file.read_bytes())
        url = f"s3://{store.bucket}/{sample}/shop/nightly/"
        assert "currency" in run(store, "restore", url).stdout


def test_an_archive_in_cold_storage_is_named_with_the_command_that_brings_it_back(store):
    store.put(f"a/{ARCHIVE}", SAMPLE, StorageClass="GLACIER")

    result = run(store, "restore", f"s3://{store.bucket}/a/")

    assert (result.exit_code, result.stdout) == (1, "")
    assert f"restore-object --bucket {store.bucket} --key a/{ARCHIVE} " in result.stderr


def test_what_a_workload_needs_is_printed_before_it():
    needed = ["RoleBinding", "Secret", "ConfigMap", "Service", "PersistentVolumeClaim"]
    specs = {"Pod": {}, "Deployment": {"template": {}}, "CronJob": {"jobTemplate": {}}}
    bodies = [
        configmap("shop", "a", spec=specs.get(kind, {})) | {"kind": kind}
        for kind in [*specs, *needed, "Role", "ServiceAccount"]
    ]

    kinds = [each["kind"] for each in yaml.safe_load_all("".join(restored(pack(bodies))))]

    assert kinds == ["Role", "ServiceAccount", *needed, *specs]


def test_a_restored_object_adopts_though_the_original_was_told_to_start_empty():
    body = configmap("shop", "a", spec={"adopt": False, "deletionPolicy": "Delete"})
    body["metadata"]["annotations"] = {"finalizers.example.com/start-empty": "true"}
    contents = archive.Contents(io.BytesIO(pack([body | {"status": {"holds": [{}]}}])))

    (copy,) = manifests(contents, None, print, everything=False)

    assert copy["spec"]["adopt"] and "annotations" not in copy["metadata"]
