"""`gateway policy test`: runs the `tests` in a policy file."""
