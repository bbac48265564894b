"""What an operator sees of a running gateway. None of it is for sandboxes.

admin listener  the second port, with `/healthz`, `/readyz`, `/metrics`, and the API under `/v1`
health          the process answers
readiness       it would serve a request now: it is not draining, and its database works
verdict         how a request ended, as the audit log has it: `allow` or `deny`, and a reason
principal       who a token stands for: a name, a role, and perhaps a tenant
gate            checks the token and bounds the body before any route of the API sees a request
backend         what the routes act on
problem         an error's body, with a stable `reason`
switchboard     lists credentials, and disables and enables them
"""
