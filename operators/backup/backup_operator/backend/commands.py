"""The purge command. It needs no cluster, and reaches S3 as the AWS environment says."""

import asyncio
import contextlib
import re
from collections.abc import Iterator

import click

from backup_operator.backend.folder import ARCHIVE, UID, Folder
from backup_operator.backend.s3 import Bucket
from finalizers import Blocked

_URL = re.compile(rf"(?i:s3)://([-\w.]+)/([!-~]+?)(?:/{re.escape(ARCHIVE)}|/)?", re.ASCII)
_HINTS = {
    "NoCredentials": "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "CredentialsRejected": "check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "TLSFailed": "for a private CA, set AWS_CA_BUNDLE to its file",
}
"""In place of advice that speaks of a BackupLocation."""
_FOR_ANYONE = ("AccessDenied", "ColdStorage", "IdentityFailed")
"""The reasons whose own advice fits a command too."""

endpoint_option = click.option("--endpoint-url", help="The store, in place of AWS_ENDPOINT_URL.")


@click.command()
@click.argument("url")
@click.option("--uid", required=True, help="The uid that the folder's mark must name.")
@endpoint_option
def purge(url: str, uid: str, endpoint_url: str | None) -> None:
    """Delete for good what one object has at URL, with old versions and unfinished uploads."""
    with opened(url, endpoint_url) as folder:
        click.echo(asyncio.run(_purge(folder, uid.strip().lower())))


async def _purge(given: Folder, uid: str) -> str:
    marks = await given.survey()
    theirs = [each for each, mark in marks.items() if mark.owner and mark.owner.uid == uid]
    # An upload that began late has no mark beside it, but has the uid in its key.
    late = given if given.prefix.endswith(f"/{uid}/") else given.inside(uid)
    if UID.fullmatch(uid) and late not in marks and await late.uploads():
        theirs.append(late)
    for folder in theirs:
        await folder.abort_uploads()
        await folder.delete_contents()
        await folder.delete_mark()
    others = marks.keys() - theirs or await given.bucket.uploads(given.prefix, [given.archive])
    if others and not theirs:
        raise click.ClickException(f"{given.url} has no mark with that uid; nothing was deleted")
    return f"Nothing{' with that uid' if others else ''} is left in {given.url}"


@contextlib.contextmanager
def opened(url: str, endpoint: str | None) -> Iterator[Folder]:
    parts = _URL.fullmatch(url.strip())
    if not parts:
        raise click.BadParameter(f"{url!r} is not like s3://bucket/folder/", param_hint="URL")
    with contextlib.closing(Bucket(parts[1], pinned=False, endpoint_url=endpoint)) as bucket:
        try:
            yield Folder(bucket, f"{parts[2]}/")
        except Blocked as error:
            hint = _HINTS.get(error.reason, error.advice if error.reason in _FOR_ANYONE else "")
            raise click.ClickException(error.message + (f"; {hint}" if hint else "")) from None
