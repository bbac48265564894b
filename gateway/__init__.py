"""Sandbox Gateway: the only way out of a sandbox.

sandbox     the untrusted side, assumed to run hostile code
policy      what may go out, and with which credential
credential  a named recipe: where a secret comes from, where it may go, how it is sent
grant       one sandbox's authority
decision    allow or deny, with a reason code and the rule that gave it

`gateway.proxy.pipeline` shows the life of a request, and is the place to start reading.
"""
