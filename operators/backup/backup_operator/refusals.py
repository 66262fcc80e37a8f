"""What the store's error codes mean, and what a person can do about each."""

from datetime import UTC, datetime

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

RACES = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey", "NoSuchUpload")
"""Something changed between two of our calls. Nobody need act: the next pass looks again."""


def refused(bucket: str, operation: str, status: int, code: str) -> Blocked:
    """For a failed request. The store's own text is left out: it can vary, and can quote keys."""
    message = f"{operation} on the bucket {bucket} was answered with {code}"
    if status in (429, 502, 503, 504):
        return Unreachable(message)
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


def invalid(message: str) -> Blocked:
    advice = "make the endpoint lead to the store's API, not its console, or use another location"
    return Blocked("InvalidLocation", message, advice)
