"""Fetches secrets from their sources, injects them into requests and scrubs them from responses.

The rest of the gateway uses this package through `credentials.Credentials`, one for each grant.
"""
