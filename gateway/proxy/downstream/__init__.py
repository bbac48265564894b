"""The side that faces sandboxes: listeners, authentication, and a server for each protocol."""
