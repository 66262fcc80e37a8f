"""Importing a database that was made by hand, and rotating a password.

To do without, delete this folder, tests/extras, and each line of main.py that mentions extras.
"""

from database_operator.extras.importing import ImportableRole, keep_supplied_password
from database_operator.extras.rotation import rotate_password

__all__ = ["ImportableRole", "keep_supplied_password", "rotate_password"]
