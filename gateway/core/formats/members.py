"""Members of JSON objects, for servers that take `Name` or `na_me` for `name`, as Go's may."""

import re

_IGNORED = re.compile(r"[_\-\s]|\x00.*", re.DOTALL)


def loose_key(key: str) -> str:
    return _IGNORED.sub("", key).upper().casefold()


def member(value: object, key: str) -> object:
    """None if it is absent. Raises ValueError unless all servers would find the same."""
    if not isinstance(value, dict):
        raise ValueError(f"the JSON has no object where {key} should be")
    wanted = loose_key(key)
    if any(other != key and loose_key(other) == wanted for other in value):
        raise ValueError(f"the JSON has the key {key} in another spelling")
    return value.get(key)
