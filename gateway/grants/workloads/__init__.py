"""Grants for sandboxes that prove who they are with a token of their platform.

A verifier turns a token into a subject, and the operator's bindings say which grant that gets.
A new platform is a verifier, and its attributes in `bindings.KINDS`.
"""
