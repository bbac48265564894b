"""Takes requests from sandboxes and sends on those that are allowed. Start at `pipeline`."""
