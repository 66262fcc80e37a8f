"""A bucket of a test's own, and the ways a test looks into it."""

import asyncio
import contextlib
import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from backup_operator.api import API_VERSION, BackupLocation
from backup_operator.backend import archive
from backup_operator.backend.folder import ARCHIVE
from backup_operator.backend.location import Location
from backup_operator.main import cli, controller
from finalizers import Blocked, Owner
from support import ROOT

HERE = ROOT / "operators/backup/tests"

STORES = os.environ.get("TEST_S3", "s3 minio").split()
"""`make test-compat-s3` names one of `support.servers` here."""

on_both_stores = pytest.mark.parametrize("store", STORES, indirect=True)
on_minio = pytest.mark.parametrize("store", ["minio"], indirect=True)


def backup(namespace, name="nightly", **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": API_VERSION, "kind": "Backup", "metadata": metadata, "spec": spec}


def configmap(namespace, name, labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {"app": "shop"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **fields}


def owner(namespace="shop", name="nightly", **fields):
    known = {"cluster": "test", "kind": "Backup.backup.example.com", "namespace_uid": "1"}
    return Owner(namespace=namespace, name=name, uid=str(uuid.uuid4()), **known | fields)


def chunks(bodies):
    async def objects():
        for body in bodies:
            yield body

    return archive.Writer().chunks(objects())


def pack(bodies):
    async def join():
        return b"".join([chunk async for chunk in chunks(bodies)])

    return asyncio.run(join())


def prefix_of(ready):
    return ready["status"]["url"].split("/", 3)[3]


def ready_message(obj):
    return next(each["message"] for each in obj["status"]["conditions"] if each["type"] == "Ready")


def blocked(function, *args):
    with pytest.raises(Blocked) as raised:
        function(*args)
    return raised.value


def clean_up(location, who):
    """The operator's finalize steps, without the wait for a cluster."""
    no_status = dict.fromkeys(["listed", "mark_gone", "removed"], lambda *_: [])
    ctx = SimpleNamespace(backend=location, owner=who, **no_status)
    for step in controller.finalize.steps:
        asyncio.run(step.run(ctx))


def create(cluster, namespace, location, **spec):
    return cluster.wait_ready(cluster.create(backup(namespace, location=location, **spec)))


def delete(cluster, obj):
    cluster.delete(obj)
    cluster.wait_gone(obj)


def poke(cluster, obj):
    """Have the operator look again now; returns the object once it has."""
    timeout = f"{9000 + cluster.read(obj)['metadata']['generation']}h"
    generation = cluster.patch(obj, {"spec": {"cleanupTimeout": timeout}})["metadata"]["generation"]
    return cluster.wait(obj, lambda now: now["status"]["observedGeneration"] == generation)


def run(store, *args):
    """One of the operator's commands, in this process."""
    return CliRunner().invoke(cli, args, env=store.env, catch_exceptions=False)


class Store:
    def __init__(self, sandbox, name, s3):
        self.sandbox, self.s3 = sandbox, s3
        self.spec, self.secret = sandbox.backend(name)
        self.env = sandbox.component(name).env() | {"AWS_CA_BUNDLE": str(sandbox.folder.ca_file)}
        self.undo = contextlib.ExitStack()
        self.new_bucket()

    def new_bucket(self, **options):
        self.bucket = self.spec["bucket"] = f"test-{uuid.uuid4().hex[:12]}"
        self.s3.create_bucket(Bucket=self.bucket, **options)

    def client(self, secret=None, uid="1", **spec):
        """The operator's own client."""
        metadata = {"name": "test", "uid": uid, "creationTimestamp": datetime.now(UTC)}
        location = BackupLocation(metadata=metadata, spec=self.spec | {"secretName": "s"} | spec)
        client = Location(location, self.secret | (secret or {}))
        self.undo.callback(lambda: asyncio.run(client.close()))
        return client

    def location(self, **spec):
        """The name of a new BackupLocation, once its probe has passed and left the bucket."""
        return self.sandbox.cluster.wait_ready(self.add_location(**spec))["metadata"]["name"]

    def add_location(self, **spec):
        self.sandbox.ensure("backup-operator")
        created = self.sandbox.cluster.add_backend("BackupLocation", self.spec | spec, self.secret)
        self.undo.callback(self._remove, created)
        return created

    def _remove(self, location):
        cluster = self.sandbox.cluster
        name = location["metadata"]["name"]
        users = [each for each in cluster.list("Backup") if each["spec"]["location"] == name]
        for each in [*users, location]:
            cluster.delete(each)
        for each in users:
            cluster.wait_gone(each)
        for record in cluster.leftovers():
            if record.get("backend") == name:
                uid = record["owner"]["uid"]
                cluster.delete(configmap(self.sandbox.namespace, f"leftover-{uid}"))

    def records(self, namespace):
        """The state of each leftover record from a namespace, by its object's name."""
        records = self.sandbox.cluster.leftovers()
        return {
            r["owner"]["name"]: r["state"] for r in records if r["owner"]["namespace"] == namespace
        }

    def plant(self, location, who, layout=2):
        """A marked folder with an archive's key in it; returns the prefix."""
        folder = location.folder(who) if layout == 2 else location.named(who)
        asyncio.run(folder.write_mark(who))
        self.put(folder.archive)
        return folder.prefix

    def versioning(self, status):
        self.s3.put_bucket_versioning(
            Bucket=self.bucket, VersioningConfiguration={"Status": status}
        )

    def put(self, key, body=b"data", **options):
        return self.s3.put_object(Bucket=self.bucket, Key=key, Body=body, **options)

    def get(self, key):
        return self.s3.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def delete(self, key):
        self.s3.delete_object(Bucket=self.bucket, Key=key)

    def freeze(self, key):
        """As a lifecycle rule does: an uploaded archive gets another class, and keeps its ETag."""
        at = {"Bucket": self.bucket, "Key": key}
        before = self.s3.get_object(**at)
        upload = self.s3.create_multipart_upload(**at, StorageClass="DEEP_ARCHIVE")["UploadId"]
        at["UploadId"] = upload
        part = self.s3.upload_part(**at, PartNumber=1, Body=before["Body"].read())
        parts = {"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}
        after = self.s3.complete_multipart_upload(**at, MultipartUpload=parts)
        assert after["ETag"] == before["ETag"]

    def begin_upload(self, key):
        upload = self.s3.create_multipart_upload(Bucket=self.bucket, Key=key)["UploadId"]
        self.s3.upload_part(Bucket=self.bucket, Key=key, UploadId=upload, PartNumber=1, Body=b"x")

    def uploads(self, prefix):
        return self.s3.list_multipart_uploads(Bucket=self.bucket, Prefix=prefix).get("Uploads", [])

    def contents(self):
        """The key of every version, delete marker and unfinished upload in the bucket."""
        # Asked for all of one bucket's uploads, MinIO lists other buckets' too.
        keys = {each["Key"] for each in self.uploads("")}
        found = [each for key in keys for each in self.uploads(key) if each["Key"] == key]
        for page in self.s3.get_paginator("list_object_versions").paginate(Bucket=self.bucket):
            found += page.get("Versions", []) + page.get("DeleteMarkers", [])
        return sorted(each["Key"] for each in found)

    def archive(self, ready):
        return self.get(prefix_of(ready) + ARCHIVE)

    def shell(self, command):
        """Run a command line as a person would, with the AWS environment for this store."""
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | self.env | {"PATH": path}
        return subprocess.run(command, shell=True, env=env, capture_output=True, text=True)
