"""The Backup operator."""
