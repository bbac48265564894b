"""The side that faces upstreams. Nothing else in the proxy opens an outbound connection."""
