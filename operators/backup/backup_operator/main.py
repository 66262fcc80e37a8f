"""The Backup operator: a snapshot in S3 that goes when its object does."""

from backup_operator import commands, snapshot, steps
from backup_operator.api import Backup, BackupLocation, BackupSettings
from backup_operator.location import Location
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

prefix = steps.Prefix()

controller = Controller(
    Backup,
    steps=[
        steps.expire,
        ensure(prefix, name="claim-prefix"),
        ensure(steps.PrefixWithArchive(), name="store-archive", timeout=1800),
    ],
    finalize=Group(
        "cleanup",
        [
            if_ours(prefix, steps.abort_uploads),
            if_ours(prefix, steps.delete_archive),
            remove(prefix, name="release-prefix"),
        ],
    ),
    backends=Backends(BackupLocation, field="location", connect=Location, probe=Location.probe),
    sweep=steps.sweep,
    late_call_window=900,  # S3 accepts a request for 15 minutes after it was signed.
    late_calls_harm_successors=False,  # A successor's keys have another uid in them.
    settings=BackupSettings,
    permissions=lambda settings: [
        Permission(Backup.resource, ["delete"]),  # For spec.ttl.
        *snapshot.permissions(settings),
    ],
)

cli = command_line(controller)
cli.add_command(commands.restore)
cli.add_command(commands.purge)
