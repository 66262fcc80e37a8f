"""The S3 calls that the operator makes. Each has a deadline, and fails as a `Blocked`."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import IO, TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

import boto3
import botocore.session
from botocore import exceptions, loaders
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from backup_operator.backend import deadline, refusals
from finalizers import Blocked

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import CompletedPartTypeDef

P = ParamSpec("P")
R = TypeVar("R")

BATCH = 1000
"""The most keys that one delete may name."""

_PART = 8 << 20
_COLD_CLASSES = ("GLACIER", "DEEP_ARCHIVE")
_MODELS = loaders.create_loader()  # Shared, or each client would parse megabytes of JSON again.
_CONFIG: dict[str, Any] = {
    "connect_timeout": 5,
    "read_timeout": 10,
    "retries": {"mode": "standard", "total_max_attempts": 2},  # For reads: see deadline.py.
    "max_pool_connections": 32,
    # Content-MD5 is the checksum that every store takes, so we send that instead.
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}


@dataclass(frozen=True)
class Version:
    """One version of a key, or a delete marker, which has no ETag."""

    key: str
    id: str
    """Empty on a store that lists none. Only the key's current contents can then be deleted."""
    etag: str | None
    latest: bool = field(default=False, compare=False)
    may_be_cold: bool = field(default=False, compare=False)
    """Only `stat` can tell whether it is."""

    def has_contents(self, body: bytes) -> bool:
        """An ETag is usually the MD5 of the contents. If not, as with KMS, this says no."""
        return self.etag == f'"{hashlib.md5(body, usedforsecurity=False).hexdigest()}"'


@dataclass(frozen=True)
class Stored:
    size: int
    etag: str
    modified: datetime
    cold: bool
    """Whether it is in an archival class, and cannot be read until it is brought back."""


def _remote(
    method: Callable[Concatenate[Bucket, P], R],
) -> Callable[Concatenate[Bucket, P], Coroutine[Any, Any, R]]:
    """Run a blocking method in a thread."""

    async def remote(self: Bucket, /, *args: P.args, **kwargs: P.kwargs) -> R:
        call = deadline.Call()
        with refusals.explained(self.name, call):
            return await call.run(lambda: method(self, *args, **kwargs))

    return remote


class Bucket:
    """`options` are those of `boto3.client`; what they leave out comes from the environment.

    If `pinned`, the endpoint never does: no AWS_ENDPOINT_URL can lead to another store.
    """

    def __init__(self, name: str, *, pinned: bool, ca_bundle: str = "", **options: Any) -> None:
        self.name = name
        self._ca_bundle = ca_bundle
        self._options = options
        self._config: dict[str, Any] = {**_CONFIG, "ignore_configured_endpoint_urls": pinned}
        self._opened = contextlib.ExitStack()
        self._opening = threading.Lock()
        self._client: S3Client | None = None
        self._identity: Credentials | None = None
        """The process's own, if no keys were given."""
        self._lists_uploads_by_prefix: bool | None = None
        """The first upload shows whether it does."""

    def close(self) -> None:
        self._opened.close()

    @property
    def _s3(self) -> S3Client:
        """Made on first use, in a thread, because finding the ambient identity does I/O."""
        with self._opening:
            if self._client is None:
                self._client = self._open()
            client = self._client
        if self._identity:
            # boto3 would renew it in the middle of a request, and the bucket would get the blame.
            with refusals.if_identity_fails():
                self._identity.get_frozen_credentials()
        return client

    def _open(self) -> S3Client:
        core = botocore.session.get_session()
        core.register_component("data_loader", _MODELS)
        if "aws_access_key_id" not in self._options:
            core.set_default_client_config(Config(**_CONFIG))  # For the calls to STS.
            with refusals.if_identity_fails():
                self._identity = core.get_credentials()
            if not self._identity:  # A client made without one would never look for it again.
                raise exceptions.NoCredentialsError
        if self._ca_bundle and "verify" not in self._options:
            pem = self._opened.enter_context(tempfile.NamedTemporaryFile(buffering=0))  # noqa: SIM115
            pem.write(self._ca_bundle.encode())
            self._options["verify"] = pem.name
        try:
            client = boto3.Session(botocore_session=core).client(
                "s3", config=Config(**self._config), **self._options
            )
        except ValueError as error:
            raise refusals.invalid(str(error)) from error
        deadline.enforce(client)
        client.meta.events.register("before-sign.s3.DeleteObjects", _add_content_md5)
        self._opened.callback(client.close)
        return client

    @_remote
    def check(self, prefix: str) -> None:
        """A listing, because a failed HEAD has no body and so does not say why it failed."""
        if "Name" not in self._s3.list_objects_v2(Bucket=self.name, Prefix=prefix, MaxKeys=1):
            raise refusals.not_s3()

    @_remote
    def clock_if_locking(self) -> timedelta | None:
        """If the bucket locks every new key, and may say so: how far its clock is ahead of ours."""
        with _unless("ObjectLockConfigurationNotFoundError", "AccessDenied", "NotImplemented"):
            answer = self._s3.get_object_lock_configuration(Bucket=self.name)
            if answer.get("ObjectLockConfiguration", {}).get("Rule"):
                date = answer["ResponseMetadata"]["HTTPHeaders"]["date"]
                return parsedate_to_datetime(date) - datetime.now(UTC)
        return None

    @_remote
    def subfolders(self, prefix: str) -> list[str]:
        """The names of the first thousand folders directly under `prefix`."""
        page = self._s3.list_objects_v2(Bucket=self.name, Prefix=prefix, Delimiter="/")
        return [each["Prefix"][len(prefix) : -1] for each in page.get("CommonPrefixes", ())]

    @_remote
    def read(
        self, key: str, reader: Callable[[IO[bytes]], R], version: str | None = None
    ) -> tuple[R, str] | None:
        """What `reader` makes of the key's contents, and the ETag. None if there is no such key."""
        with _unless("NoSuchKey", "NoSuchVersion"), refusals.if_cold(self.name, key, version):
            answer = self._s3.get_object(Bucket=self.name, **_naming(key, version))
            with contextlib.closing(answer["Body"]) as body:
                download = deadline.Download(cast(IO[bytes], body))
                return reader(cast(IO[bytes], download)), answer.get("ETag", "")
        return None

    @_remote
    def stat(self, key: str) -> Stored | None:
        """None for a missing bucket too, so never conclude from this alone that all is gone."""
        with _unless("404"):
            head = self._s3.head_object(Bucket=self.name, Key=key)
            archived = head.get("StorageClass") in _COLD_CLASSES or "ArchiveStatus" in head
            cold = archived and 'ongoing-request="false"' not in head.get("Restore", "")
            return Stored(head["ContentLength"], head["ETag"], head["LastModified"], cold)
        return None

    @_remote
    def write(
        self, key: str, body: bytes, *, replacing: str | None, locked_until: datetime | None = None
    ) -> str | None:
        """Write only if the key still has the ETag `replacing` or, with None, does not exist.

        Returns the new ETag.
        """
        # Without its quotes, because Ceph takes them for a part of the ETag.
        condition = {"IfMatch": replacing.strip('"')} if replacing else {"IfNoneMatch": "*"}
        more: dict[str, Any] = {**_locked(locked_until), **condition}
        more["ContentMD5"] = _md5(body)
        return self._s3.put_object(Bucket=self.name, Key=key, Body=body, **more).get("ETag")

    async def upload(
        self, key: str, chunks: AsyncIterator[bytes], locked_until: datetime | None = None
    ) -> None:
        """Create a key, holding one part in memory.

        Even a small one goes as a multipart upload, because the cleanup can abort that. A plain
        PUT that timed out could leave an archive behind afterwards.
        """
        upload = await self._begin(key, locked_until)
        parts: list[CompletedPartTypeDef] = []
        pending = bytearray()
        try:
            if self._lists_uploads_by_prefix is None:
                self._lists_uploads_by_prefix = await self._is_listed_by_folder(key, upload)
            async for chunk in chunks:
                if len(pending) >= _PART:
                    parts.append(await self._send(key, upload, len(parts) + 1, pending))
                    pending.clear()
                pending += chunk
            parts.append(await self._send(key, upload, len(parts) + 1, pending))
            await self._complete(key, upload, parts)
        except Exception:
            with contextlib.suppress(Blocked):  # The next try, or the cleanup, aborts it then.
                await self.abort(key, upload)
            raise

    @_remote
    def _begin(self, key: str, locked_until: datetime | None) -> str:
        lock = _locked(locked_until)
        return self._s3.create_multipart_upload(Bucket=self.name, Key=key, **lock)["UploadId"]

    @_remote
    def _is_listed_by_folder(self, key: str, upload: str) -> bool:
        return (key, upload) in self._uploads(key.rpartition("/")[0] + "/")[0]

    @_remote
    def _send(self, key: str, upload: str, number: int, data: bytearray) -> CompletedPartTypeDef:
        body = bytes(data)
        answer = self._s3.upload_part(
            Bucket=self.name,
            Key=key,
            UploadId=upload,
            PartNumber=number,
            Body=body,
            ContentMD5=_md5(body),
        )
        return {"PartNumber": number, "ETag": answer["ETag"]}

    @_remote
    def _complete(self, key: str, upload: str, parts: list[CompletedPartTypeDef]) -> None:
        # Amazon S3 can take minutes to join many parts, and sends spaces while it does.
        deadline.current.get().extra_seconds = len(parts)
        self._s3.complete_multipart_upload(
            Bucket=self.name,
            Key=key,
            UploadId=upload,
            MultipartUpload={"Parts": parts},
            IfNoneMatch="*",
        )

    @_remote
    def uploads(self, prefix: str, expected: Sequence[str]) -> set[tuple[str, str]]:
        """The key and id of each unfinished upload under `prefix`. `expected` are likely keys."""
        found, server = self._uploads(prefix)
        # MinIO matches no prefix but a whole key, or the empty one. That lists what it has in
        # memory, from every bucket, so it only tells us which keys to ask about.
        keys = set() if self._lists_uploads_by_prefix else set(expected)
        if "MinIO" in server:
            keys |= {key for key, _ in self._uploads("")[0] if key.startswith(prefix)}
        return found.union(*(self._uploads(key)[0] for key in keys))

    def _uploads(self, prefix: str) -> tuple[set[tuple[str, str]], str]:
        listing = self._s3.get_paginator("list_multipart_uploads")
        pages = list(listing.paginate(Bucket=self.name, Prefix=prefix))
        found = {(u["Key"], u["UploadId"]) for page in pages for u in page.get("Uploads", ())}
        return found, pages[0]["ResponseMetadata"]["HTTPHeaders"].get("server", "")

    @_remote
    def abort(self, key: str, upload: str) -> None:
        with _unless("NoSuchUpload"):
            self._s3.abort_multipart_upload(Bucket=self.name, Key=key, UploadId=upload)

    async def versions(self, prefix: str) -> AsyncIterator[Version]:
        """Every version and delete marker under `prefix`. A key's versions come newest first."""
        after: dict[str, Any] | None = {}
        while after is not None:
            page, after = await self._versions(prefix, after)
            for version in page:
                yield version

    @_remote
    def _versions(
        self, prefix: str, after: dict[str, Any]
    ) -> tuple[list[Version], dict[str, Any] | None]:
        page = self._s3.list_object_versions(Bucket=self.name, Prefix=prefix, **after)
        if "IsTruncated" not in page:
            raise refusals.not_s3()
        found = [
            Version(
                v["Key"],
                v.get("VersionId", ""),
                v["ETag"],
                latest=v.get("IsLatest", False),
                may_be_cold=v.get("StorageClass") in (*_COLD_CLASSES, "INTELLIGENT_TIERING"),
            )
            for v in page.get("Versions", ())
        ]
        found += [Version(m["Key"], m["VersionId"], None) for m in page.get("DeleteMarkers", ())]
        if not page["IsTruncated"]:
            return found, None
        markers = {name: page.get(f"Next{name}") for name in ("KeyMarker", "VersionIdMarker")}
        following = {name: marker for name, marker in markers.items() if marker}
        if following in ({}, after):  # Asking again would bring the same page, for ever.
            raise refusals.not_s3()
        return found, following

    @_remote
    def delete(self, versions: Sequence[Version]) -> None:
        """Delete at most `BATCH` versions for good. No lock is bypassed."""
        batch: list[Any] = []
        for each in versions:
            if each.key.isprintable():
                batch.append(_naming(each.key, each.id))
            else:  # A batch is XML, which cannot carry control characters.
                self._s3.delete_object(Bucket=self.name, **_naming(each.key, each.id))
        if not batch:
            return
        answer = self._s3.delete_objects(Bucket=self.name, Delete={"Objects": batch, "Quiet": True})
        # The answer is 200 even when keys were refused.
        errors = [(e["Key"], e.get("VersionId"), e["Code"]) for e in answer.get("Errors", ())]
        if errors := [each for each in errors if each[2] not in ("NoSuchKey", "NoSuchVersion")]:
            key, version, code = min(errors, key=str)  # The same one on every try.
            raise refusals.not_deleted(key, code, *self._lock(key, version))

    def _lock(self, key: str, version: str | None) -> tuple[datetime | None, bool]:
        """A version's retention date and legal hold. Stores report both as a mere refusal."""
        with contextlib.suppress(exceptions.ClientError):
            head = self._s3.head_object(Bucket=self.name, **_naming(key, version))
            held = head.get("ObjectLockLegalHoldStatus") == "ON"
            return head.get("ObjectLockRetainUntilDate"), held
        return None, False


def _naming(key: str, version: str | None) -> dict[str, Any]:
    return {"Key": key, "VersionId": version} if version else {"Key": key}


def _locked(until: datetime | None) -> dict[str, Any]:
    return {"ObjectLockMode": "GOVERNANCE", "ObjectLockRetainUntilDate": until} if until else {}


def _md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def _add_content_md5(request: AWSRequest, **_: object) -> None:
    """boto3 stopped sending this with a batch delete, and many stores still demand it."""
    del request.headers["Content-MD5"]  # Setting a header adds to any from an earlier try.
    request.headers["Content-MD5"] = _md5(cast(bytes, request.body))


@contextlib.contextmanager
def _unless(*codes: str) -> Iterator[None]:
    """Leave the block quietly on one of these error codes."""
    try:
        yield
    except exceptions.ClientError as error:
        if error.response["Error"].get("Code") not in codes:
            raise
