"""The ways that a call in s3.py can fail, and what a person can do about each."""

import contextlib
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime

import urllib3
from botocore import exceptions

from backup_operator.backend.deadline import Call
from finalizers import Blocked, Unreachable

_OR_RETAIN = "or set spec.deletionPolicy to Retain"
_BAD_CREDENTIALS = (
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "ExpiredToken",
    "InvalidToken",
    "InvalidTokenId",
    "TokenRefreshRequired",
)
# Something changed between two of our calls. Nobody need act: the next pass looks again.
_RACES = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey", "NoSuchUpload")
# A policy names actions, and few of them are called what the operation is.
_ACTIONS = {
    "ListObjectsV2": "s3:ListBucket",
    "ListObjectVersions": "s3:ListBucketVersions",
    "ListMultipartUploads": "s3:ListBucketMultipartUploads",
    "HeadObject": "s3:GetObject and s3:ListBucket",
    "GetObject": "s3:GetObject and s3:GetObjectVersion (with KMS, also kms:Decrypt)",
    "DeleteObject": "s3:DeleteObject and s3:DeleteObjectVersion",
    "DeleteObjects": "s3:DeleteObject and s3:DeleteObjectVersion",
    "AbortMultipartUpload": "s3:AbortMultipartUpload",
    "GetObjectLockConfiguration": "s3:GetBucketObjectLockConfiguration",
    **dict.fromkeys(
        ("PutObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"),
        "s3:PutObject (with KMS, also kms:GenerateDataKey and kms:Decrypt)",
    ),
}


@contextlib.contextmanager
def explained(bucket: str, call: Call) -> Iterator[None]:
    """Raise a `Blocked` in place of what botocore raises."""
    store = f"the store of the bucket {bucket}"

    def unreachable(message: str) -> Unreachable:
        return Unreachable(message, may_land=call.sent_a_write)

    try:
        yield
    except TimeoutError as error:
        raise unreachable(f"{store} answers too slowly") from error
    except exceptions.ClientError as error:
        code = error.response["Error"].get("Code", "no code")
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if code in _RACES:
            raise
        message = f"{error.operation_name} on the bucket {bucket} was answered with {code}"
        # A gateway gives these when it stops waiting, and the store may then act all the same.
        if status in (429, 502, 503, 504) or (status == 500 and call.sent_a_write):
            raise unreachable(message) from error
        raise _refused(message, error, status, code) from error
    except (exceptions.NoCredentialsError, exceptions.ProfileNotFound) as error:
        advice = "set the location's secretName, or give this process an AWS identity"
        raise Blocked("NoCredentials", f"no AWS identity: {error}", advice) from error
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
        urllib3.exceptions.HTTPError,
    ) as error:
        ended_early = call.sent_a_write or "EOF" in str(error)
        if isinstance(error, exceptions.SSLError) and not ended_early:
            message = f"TLS with {store} failed: {error.kwargs['error']}"
            advice = "check the endpoint's scheme and name, and that caBundle holds the store's CA"
            raise Blocked("TLSFailed", message, advice) from error
        raise unreachable(f"{store} does not answer") from error
    except exceptions.BotoCoreError as error:  # A malformed bucket name or AWS config file, say.
        raise invalid(" ".join(str(error).split())) from error


@contextlib.contextmanager
def if_identity_fails() -> Iterator[None]:
    """For getting keys from STS, the Pod Identity agent or a profile. The store has no part."""
    try:
        yield
    except (exceptions.ClientError, exceptions.BotoCoreError, OSError) as error:
        message = f"this process cannot get keys for its AWS identity: {_printable(error)}"
        advice = (
            "check its role's name and trust policy, its token file, and that it can reach STS "
            "or the Pod Identity agent"
        )
        raise Blocked("IdentityFailed", message, advice) from error


@contextlib.contextmanager
def if_cold(bucket: str, key: str, version: str | None) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        if error.response["Error"].get("Code") == "InvalidObjectState":
            raise cold(bucket, key, version) from error
        raise


def cold(bucket: str, key: str, version: str | None = None) -> Blocked:
    command = ["aws", "s3api", "restore-object", "--bucket", bucket, "--key", key]
    command += ["--version-id", version] if version else []
    advice = (
        f"bring it back with `{shlex.join(command)} --restore-request Days=7` (in "
        "Intelligent-Tiering, '{}' in place of Days=7), which can take hours"
    )
    return Blocked("ColdStorage", f"s3://{bucket}/{key} is in an archival storage class", advice)


def _printable(text: object) -> str:
    return "".join(each if each.isprintable() else " " for each in str(text)[:500]).strip()


def _refused(message: str, error: exceptions.ClientError, status: int, code: str) -> Blocked:
    """For a failed request."""
    if code in _BAD_CREDENTIALS:  # Without the store's own text, which can quote the keys.
        advice = (
            "put valid keys in the location's Secret; if it has none, see that the operator can "
            "renew its own from STS or the Pod Identity agent"
        )
        return Blocked("CredentialsRejected", message, advice)
    if code == "RequestTimeTooSkewed":
        return Blocked("ClockSkewed", message, "correct the clock of the node or of the store")
    if code == "NoSuchBucket":
        # Not taken for "already gone": the endpoint may lead to the wrong store for now.
        advice = "create the bucket, even empty, or point the endpoint's name at the right store"
        return Blocked("BucketNotFound", message, advice)
    if code in ("PermanentRedirect", "AuthorizationHeaderMalformed", "InvalidRegion"):
        return Blocked("WrongRegion", message, "use a location with the bucket's own region")
    # Only this says which right is missing, which policy denies it, or that the cause is KMS.
    if said := _printable(error.response["Error"].get("Message") or ""):
        message += f": {said}"
    if status == 403:
        needed = _ACTIONS[error.operation_name]
        advice = f"allow the identity any action that the store names; this call needs {needed}"
        return Blocked("AccessDenied", message, advice)
    if status == 501:
        advice = "use a store that has conditional writes and lists versions and uploads"
        return Blocked("NotSupported", message, advice)
    return Blocked("StoreRefused", message, "look the code up in the store's manual and its log")


def not_deleted(key: str, code: str, until: datetime | None, legal_hold: bool) -> Blocked:
    """For one key that a batch delete left, given what is known of its lock."""
    if legal_hold:
        message = f"{key!r} is under a legal hold"
        return Blocked("LegalHold", message, f"have the hold lifted, {_OR_RETAIN}")
    if until and until > datetime.now(UTC):
        message = f"{key!r} is locked until {until.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        advice = f"wait until then, set spec.cleanupTimeout to wait in the background, {_OR_RETAIN}"
        return Blocked("ObjectLocked", message, advice)
    advice = f"check the bucket's policy, its MFA delete and the identity's rights, {_OR_RETAIN}"
    return Blocked("DeleteRefused", f"deleting {key!r} was answered with {code}", advice)


def ignored(key: str) -> Blocked:
    """For a delete that was answered with success and changed nothing."""
    advice = f"stop whatever writes it back, or wait for the store to catch up, {_OR_RETAIN}"
    return Blocked("DeleteIgnored", f"{key!r} is still listed after it was deleted", advice)


def not_s3() -> Blocked:
    return invalid("the endpoint answers, but not as an S3 API")


def invalid(message: str) -> Blocked:
    advice = "make the endpoint lead to the store's API, not its console, or use another location"
    return Blocked("InvalidLocation", message, advice)
