"""The only way to the bytes in a `Secret`.

An import contract names the modules that may import this one.
"""

from gateway.credentials.secret import Secret, SecretLines


def reveal(secret: Secret) -> bytes:
    return secret._value


def reveal_part(secret: Secret, name: str) -> bytes | None:
    """What goes out together with the value, such as AWS's key id."""
    return secret._parts.get(name)


def reveal_scrubbed(secret: Secret) -> frozenset[SecretLines]:
    """The value, its parts, and the secrets that it was minted with."""
    return secret._scrubbed
