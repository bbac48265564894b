"""What the pipeline works with while a request is under way.

passage   one request or tunnel, from its head to its outcome
client    the sandbox's side of a passage
upstream  the other side
ports     the whole seam between the pipeline and an engine
"""
