"""Parses and normalises HTTP headers, hosts, paths, addresses and frames. It does no I/O."""
