"""Listeners, TLS, HTTP and dialling: all that touches a socket on a request's way.

wire      one TCP connection, with any TLS on it
visit     one connection from a sandbox
entrance  a kind of listener besides the proxy's own: transparent, a forwarded port, DNS
layer     a sans-I/O HTTP state machine of mitmproxy's; only `http1.layers`, `http2.layers` and
          `hello` import that library
channel   a layer driven over a wire
link      a connection to an upstream, which the pool may keep

The pipeline sees all this only through `gateway.proxy.interfaces`.
"""
