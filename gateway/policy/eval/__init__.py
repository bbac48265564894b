"""Decides whether a request may go out, and with which credential. Start at `Policy.decide`.

It does no I/O, and knows nothing of YAML or of how a policy is loaded.
"""
