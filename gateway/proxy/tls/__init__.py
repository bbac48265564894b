"""The certificate authority, client certificates, and TLS over memory buffers."""
