"""Putting a gateway between a pod and the network.

workload    The containers that a pod's author wrote. They are hostile.
shape       How a pod reaches its gateway: `sidecar` or `fleet`.
sidecar     The shape with a whole gateway in the pod, and a redirect that leaves no other way out.
redirect    The nftables rules that send a pod's traffic to its sidecar. Only one uid is exempt.
fleet       The shape with shared gateways elsewhere, and a NetworkPolicy that leads only there.
forwarder   The fleet shape's container, which holds the pod's token and presents it to the fleet.
injection   The pure function that adds our containers to a pod and takes privileges from the rest.
refusal     Why a pod cannot be confined, and what its author can do about that.
webhook     The server through which the API server has pods injected, and then checked.
"""
