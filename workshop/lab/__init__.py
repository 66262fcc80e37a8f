"""What runs the workshop. The exercises import only `lab.ledgers`."""
