"""Runs a gateway.

`app` assembles one from `settings`, `modes` says whom it serves, and `reload` follows changed
files. For `gateway serve`, `listeners` binds the sockets, `launch` starts one process or `workers`,
and `serve` adds the admin listener and telemetry to each.
"""
