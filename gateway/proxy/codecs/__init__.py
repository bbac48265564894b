"""Reads and writes HTTP/1 and HTTP/2, for both sides of the proxy."""
