"""Importing a DNS name that was made by hand.

To do without, delete this folder, tests/extras, and each line of main.py that mentions extras.
"""

from wormhole_operator.extras.importing import ImportableName

__all__ = ["ImportableName"]
