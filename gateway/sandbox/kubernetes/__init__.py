"""Puts a gateway between a pod and the network, as a sidecar or through a forwarder to a fleet.

`injection` rewrites the pod and `pod_validation` rejects one that could get around the gateway.
`webhook` does both for the API server.
"""
