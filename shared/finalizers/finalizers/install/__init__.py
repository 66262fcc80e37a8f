"""What an operator needs of its cluster: manifests, and the checks at start and at uninstall."""
