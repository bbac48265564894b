"""Runs a command under bubblewrap, with network, file and environment isolation and resource
limits, so that its only way out is the gateway."""
