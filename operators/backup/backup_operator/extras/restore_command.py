"""The restore command. It needs no cluster, and reaches S3 as the AWS environment says."""

import asyncio
import shutil
import sys
import tempfile
from typing import IO

import click

from backup_operator.backend import archive
from backup_operator.backend.commands import endpoint_option, opened
from backup_operator.backend.folder import UID, Folder
from backup_operator.extras.printing import as_line, as_yaml
from backup_operator.extras.restore import manifests


@click.command()
@click.argument("url")
@click.option("-n", "--namespace", help="Put the objects in this namespace, not in their own.")
@click.option("--all", "everything", is_flag=True, help="Also print what would be left out.")
@endpoint_option
def restore(url: str, namespace: str | None, everything: bool, endpoint_url: str | None) -> None:
    """Verify the archive at URL (status.url), then print its objects for `kubectl apply -f -`.

    What is left out, and what needs your attention, is said on stderr.
    """
    with opened(url, endpoint_url) as given, tempfile.TemporaryFile() as file:
        try:
            folder = asyncio.run(_download(given, file))
        except OSError as error:
            raise click.ClickException(f"cannot download into TMPDIR: {error}") from None
        try:
            contents = archive.Contents(file)
        except archive.Unreadable as error:
            raise click.ClickException(f"the archive in {folder.url} {error}") from None
        if not contents.count:
            _tell("The archive is intact and holds no objects.")
        for manifest in manifests(contents, namespace, _tell, everything=everything):
            sys.stdout.write(as_yaml(manifest))


def _tell(text: str) -> None:
    click.echo(as_line(text), err=True)


async def _download(folder: Folder, file: IO[bytes]) -> Folder:
    """Copy the archive in `folder`, or in its one subfolder, into `file`. Returns where it was."""
    bucket = folder.bucket
    if await bucket.read(folder.archive, lambda body: shutil.copyfileobj(body, file)):
        return folder
    names = await bucket.subfolders(folder.prefix)
    inside = [folder.inside(each) for each in names if UID.fullmatch(each)]
    match [each for each in inside if await bucket.stat(each.archive)]:
        case []:
            raise click.ClickException(f"there is no archive in {folder.url}")
        case [only]:
            return await _download(only, file)
        case several:
            urls = "".join(f"\n  {each.url}" for each in several)
            raise click.ClickException(f"{folder.url} has several archives; name one:{urls}")
