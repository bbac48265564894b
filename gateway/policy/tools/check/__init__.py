"""`gateway policy check`: the errors in policy files, and lint warnings."""
