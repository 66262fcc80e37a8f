"""What runs the workshop. The exercises import `lab.ledgers` and `lab.steps`."""
