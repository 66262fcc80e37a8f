"""What each step of this operator is given."""

from backup_operator.api import Backup, BackupSettings
from backup_operator.backend.location import Location
from finalizers import Context

Ctx = Context[Backup, Location, BackupSettings]
