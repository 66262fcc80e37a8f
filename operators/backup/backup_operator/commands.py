"""Commands for people. They need no cluster, and reach S3 as the AWS environment says."""

import asyncio
import contextlib
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator

import click

from backup_operator import archive
from backup_operator.location import ARCHIVE, Folder
from backup_operator.restore import manifest
from backup_operator.s3 import Bucket
from finalizers import Blocked

_URL = re.compile(rf"(?i:s3)://([-\w.]+)/([!-~]+?)(?:/{re.escape(ARCHIVE)}|/)?", re.ASCII)
_HINTS = {
    "NoCredentials": "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "CredentialsRejected": "check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "TLSFailed": "for a private CA, set AWS_CA_BUNDLE to its file",
}

_endpoint = click.option("--endpoint-url", help="The store, in place of AWS_ENDPOINT_URL.")


@click.command()
@click.argument("url")
@click.option("-n", "--namespace", help="Put the objects in this namespace, not in their own.")
@_endpoint
def restore(url: str, namespace: str | None, endpoint_url: str | None) -> None:
    """Verify the archive at URL (status.url), then print its objects for `kubectl apply -f -`."""
    with _opened(url, endpoint_url) as folder, tempfile.TemporaryFile() as file:
        download = folder.bucket.read(folder.archive, lambda body: shutil.copyfileobj(body, file))
        try:
            found = asyncio.run(download)
        except OSError as error:
            raise click.ClickException(f"cannot download into TMPDIR: {error}") from None
        if not found:
            raise click.ClickException(f"there is no archive in {folder.url}")
        file.seek(0)
        count = 0
        try:
            for body in archive.objects(file):
                sys.stdout.write(manifest(body, namespace))
                count += 1
        except archive.Unreadable as error:
            raise click.ClickException(f"the archive in {folder.url} {error}") from None
        if not count:
            click.echo("The archive is intact and holds no objects.", err=True)


@click.command()
@click.argument("url")
@click.option("--uid", required=True, help="The uid that the folder's mark must name.")
@_endpoint
def purge(url: str, uid: str, endpoint_url: str | None) -> None:
    """Delete the folder at URL for good, with its old versions and unfinished uploads."""
    with _opened(url, endpoint_url) as folder:
        asyncio.run(_purge(folder, uid.strip().lower()))
        click.echo(f"Nothing is left in {folder.url}")


async def _purge(folder: Folder, uid: str) -> None:
    mark = await folder.mark()
    if mark and mark.owner and mark.owner.uid == uid:
        await folder.abort_uploads()
        await folder.delete_contents()
        await folder.delete_mark()
    elif not await folder.is_empty():
        raise click.ClickException(f"{folder.url} has no mark with that uid; nothing was deleted")


@contextlib.contextmanager
def _opened(url: str, endpoint: str | None) -> Iterator[Folder]:
    parts = _URL.fullmatch(url.strip())
    if not parts:
        raise click.BadParameter(f"{url!r} is not like s3://bucket/folder/", param_hint="URL")
    with contextlib.closing(Bucket(parts[1], pinned=False, endpoint_url=endpoint)) as bucket:
        try:
            yield Folder(bucket, f"{parts[2]}/")
        except Blocked as error:
            hint = _HINTS.get(error.reason)
            raise click.ClickException(error.message + (f"; {hint}" if hint else "")) from None
