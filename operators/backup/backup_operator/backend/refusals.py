"""The ways that a call in s3.py can fail, and what a person can do about each."""

import contextlib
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
        raise _refused(message, error.operation_name, status, code) from error
    except (
        exceptions.NoCredentialsError,
        exceptions.PartialCredentialsError,
        exceptions.CredentialRetrievalError,
        exceptions.ProfileNotFound,
    ) as error:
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


def _refused(message: str, operation: str, status: int, code: str) -> Blocked:
    """For a failed request. The store's own text is left out: it can vary, and can quote keys."""
    if code in _BAD_CREDENTIALS:
        return Blocked("CredentialsRejected", message, "put valid keys in the location's Secret")
    if code == "RequestTimeTooSkewed":
        return Blocked("ClockSkewed", message, "correct the clock of the node or of the store")
    if code == "NoSuchBucket":
        # Not taken for "already gone": the endpoint may lead to the wrong store for now.
        advice = "create the bucket, even empty, or point the endpoint's name at the right store"
        return Blocked("BucketNotFound", message, advice)
    if code in ("PermanentRedirect", "AuthorizationHeaderMalformed", "InvalidRegion"):
        return Blocked("WrongRegion", message, "use a location with the bucket's own region")
    if code == "InvalidObjectState":
        return Blocked("ColdStorage", message, "bring the object back from its archival class")
    if status == 403:
        return Blocked("AccessDenied", message, f"allow the location's identity to {operation}")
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
