"""Reads and writes HTTP/1 and HTTP/2, for both sides of the proxy."""

from gateway.proxy.codecs import unused

unused.leave_out()  # A gateway's first import of mitmproxy is in this package.
