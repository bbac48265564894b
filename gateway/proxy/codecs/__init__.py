"""HTTP/1.0 and 1.1, towards the sandbox (`server`) and towards upstreams (`link`)."""

from gateway.proxy.codecs import unused

unused.leave_out()  # A gateway's first import of mitmproxy is in this package.
