"""The restore command.

To do without, delete this folder, tests/extras, and each line of main.py that mentions extras.
"""

from backup_operator.extras.restore_command import restore

__all__ = ["restore"]
