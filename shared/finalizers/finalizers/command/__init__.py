"""An operator's command line."""
