"""The Backup operator: a snapshot in S3 that goes when its object does."""

from backup_operator import extras
from backup_operator.api import Backup, BackupLocation, BackupSettings
from backup_operator.backend.commands import purge
from backup_operator.backend.location import Location
from backup_operator.backend.sweep import sweep
from backup_operator.expiry import expire
from backup_operator.resources import Prefix, PrefixWithArchive, abort_uploads, delete_archive
from backup_operator.selection import rights_to_list
from finalizers import (
    Backends,
    Controller,
    Group,
    Permission,
    command_line,
    ensure,
    if_ours,
    remove,
)

prefix = Prefix()

controller = Controller(
    Backup,
    steps=[
        expire,
        ensure(prefix, name="claim-prefix"),
        ensure(PrefixWithArchive(), name="store-archive", timeout=1800),
    ],
    finalize=Group(
        "cleanup",
        [
            if_ours(prefix, abort_uploads),
            if_ours(prefix, delete_archive),
            remove(prefix, name="release-prefix"),
        ],
    ),
    backends=Backends(BackupLocation, field="location", connect=Location, probe=Location.probe),
    sweep=sweep,
    late_call_window=900,  # S3 accepts a request for 15 minutes after it was signed.
    late_calls_harm_successors=False,  # A successor's keys have another uid in them.
    settings=BackupSettings,
    permissions=lambda settings: [
        Permission(Backup.resource, ["delete"]),  # For spec.ttl.
        *rights_to_list(settings),
    ],
)

cli = command_line(controller)
cli.add_command(purge)
cli.add_command(extras.restore)
