"""One module for each command of `gateway`, named after it."""
