"""Lists what has outlived its object, and lets an administrator decide what becomes of it."""
