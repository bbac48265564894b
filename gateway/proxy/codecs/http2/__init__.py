"""HTTP/2, as a server and as a client."""
