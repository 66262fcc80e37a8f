"""The Backup operator: a snapshot in S3 that goes when its object does."""

from backup_operator import commands, snapshot, steps
from backup_operator.api import Backup, BackupLocation, BackupSettings
from backup_operator.location import Location
from finalizers import Backends, Controller, Group, Permission, Step, command_line

controller = Controller(
    Backup,
    steps=[steps.expire, steps.claim_prefix, Step(steps.store_archive, timeout=1800)],
    finalize=Group("cleanup", [steps.abort_uploads, steps.delete_archive, steps.release_prefix]),
    backends=Backends(BackupLocation, field="location", connect=Location),
    sweep=steps.sweep,
    settings=BackupSettings,
    permissions=lambda settings: [
        Permission(Backup.resource, ["delete"]),  # For spec.ttl.
        *snapshot.permissions(settings),
    ],
)

cli = command_line(controller)
cli.add_command(commands.restore)
cli.add_command(commands.purge)
