"""HTTP/2, towards the sandbox (`server`) and towards upstreams (`link`)."""
