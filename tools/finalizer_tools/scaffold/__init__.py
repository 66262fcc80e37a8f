"""`finalizers new`: a standalone project for an operator of your own."""
