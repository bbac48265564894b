"""Where secrets come from. A new source is a file here and a line in one of the two tables."""

from collections.abc import Callable, Hashable, Mapping
from importlib import import_module
from typing import Any

from gateway.credentials.sources.env import EnvReader
from gateway.credentials.sources.file import FileReader
from gateway.credentials.sources.provider import Minter, SecretProvider, SourceContext
from gateway.policy.eval import credential

_READERS: Mapping[type, Callable[[Any, SourceContext], SecretProvider]] = {
    credential.EnvSource: EnvReader,
    credential.FileSource: FileReader,
}
# By name, so that each is imported only where a policy uses it.
_MINTERS: Mapping[type, tuple[str, str]] = {
    credential.AwsSource: ("aws", "AwsMinter"),
    credential.GitHubAppSource: ("github_app", "GitHubAppMinter"),
    credential.OAuth2Source: ("oauth2", "OAuth2Minter"),
    credential.VaultSource: ("vault", "VaultMinter"),
}


def is_minted(source: Hashable) -> bool:
    return type(source) in _MINTERS


def reader_for(source: Hashable, source_context: SourceContext) -> SecretProvider:
    return _READERS[type(source)](source, source_context)


def minter_for(source: Hashable, source_context: SourceContext) -> Minter:
    module, name = _MINTERS[type(source)]
    minter: Minter = getattr(import_module(f"{__name__}.{module}"), name)(source, source_context)
    return minter
