"""What a sandbox gets in place of secrets, and what must be kept from it."""

import os
from collections.abc import Mapping
from pathlib import Path

from gateway.policy.eval.credential import (
    AwsSigV4,
    AwsSource,
    Credential,
    EnvSource,
    FileSource,
    Source,
    nested,
)

DEFAULT_VALUE = "sandbox-gateway-placeholder"

# Where botocore finds the gateway's own AWS identity.
_AWS_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SECURITY_TOKEN",
    "AWS_SESSION_TOKEN",
)
_AWS_FILE_VARIABLES = (
    "AWS_CONFIG_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CREDENTIAL_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "BOTO_CONFIG",
)
_AWS_FILES = ("~/.aws", "~/.boto", "/etc/boto.cfg")


def placeholders(credentials: Mapping[str, Credential]) -> dict[str, str]:
    """Each variable that a placeholder names or an AWS SDK needs, with its worthless value."""
    return _for_aws(credentials) | {
        variable: credential.placeholder.value or DEFAULT_VALUE
        for credential in credentials.values()
        if credential.placeholder is not None
        for variable in credential.placeholder.env
    }


def secret_variables(credentials: Mapping[str, Credential]) -> frozenset[str]:
    """The variables that secrets are read from."""
    sources = _sources(credentials)
    names = frozenset(source.name for source in sources if isinstance(source, EnvSource))
    if any(map(_is_own_identity, sources)):
        # A profile's name or a file's path is no secret, but an SDK would fail on it in a sandbox.
        names = names.union(_AWS_VARIABLES, _AWS_FILE_VARIABLES, ["AWS_PROFILE"])
    return names


def secret_files(credentials: Mapping[str, Credential]) -> list[Path]:
    sources = _sources(credentials)
    files = [source.path for source in sources if isinstance(source, FileSource)]
    if any(map(_is_own_identity, sources)):
        # botocore reads the process's own environment, and so this does too.
        named = filter(None, [*map(os.environ.get, _AWS_FILE_VARIABLES), *_AWS_FILES])
        paths = (Path(os.path.expandvars(name)).expanduser().absolute() for name in named)
        files += [path for path in paths if path.is_file() or path.is_dir()]
    return files


def _for_aws(credentials: Mapping[str, Credential]) -> dict[str, str]:
    signing = [c.inject for c in credentials.values() if isinstance(c.inject, AwsSigV4)]
    if not signing:
        return {}
    values = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), DEFAULT_VALUE)
    values["AWS_EC2_METADATA_DISABLED"] = "true"
    regions = {injection.region for injection in signing if injection.region}
    if len(regions) == 1:
        values |= dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), regions.pop())
    return values


def _sources(credentials: Mapping[str, Credential]) -> list[Source]:
    return [source for credential in credentials.values() for source in nested(credential.source)]


def _is_own_identity(source: Source) -> bool:
    return isinstance(source, AwsSource) and source.access_key_id is None
