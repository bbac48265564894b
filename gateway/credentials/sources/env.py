"""A secret in one of the gateway's own environment variables."""

import os
import re

from gateway.credentials.secret import SecretError
from gateway.credentials.sources.provider import SourceContext
from gateway.policy.eval.credential import EnvSource

_CONVENTIONAL = re.compile(r"[A-Z_][A-Z0-9_]*")


class EnvReader:
    def __init__(self, source: EnvSource, source_context: SourceContext) -> None:
        if _CONVENTIONAL.fullmatch(source.name):
            self.place = f"the variable {source.name}"
            self._fix = "export it, and start the gateway again"
        else:
            # It may be a token, pasted where the variable's name belongs.
            self.place = "its variable (not named here, in case the name is a secret)"
            self._fix = (
                "put the secret in a variable, give `env` that variable's name, "
                "and start the gateway again"
            )
        self._name = source.name
        self._environ = source_context.environ

    async def read(self) -> bytes:
        value = self._environ.get(self._name)
        if value is None:
            raise SecretError(f"it is not set; {self._fix}")
        return os.fsencode(value)
