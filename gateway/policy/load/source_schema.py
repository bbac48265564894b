"""The keys of a credential's `source`, and of an entry in the guardrails' `sources`."""

from collections.abc import Iterator
from typing import Self

from pydantic import field_validator, model_validator

from gateway.policy.eval.credential import GITHUB_API_URL
from gateway.policy.load import credential_values, rule_values, source_values
from gateway.policy.load.document import Location
from gateway.policy.load.section import Section
from gateway.policy.load.validation import NO_VALUE, Entry, Many, Some

_MOST_LEVELS = 4
_NOT_A_SOURCE = (
    "a policy never holds a secret, only where it is: use {env: NAME} or {file: PATH}, "
    "and if this is the secret and the file was shared, replace it"
)


class VaultSpec(Section):
    mount: source_values.VaultPath | None = None
    path: source_values.VaultPath
    key: source_values.Plain


class MintingSpec(Section):
    """A source with sources within it."""

    private: Many[rule_values.Range] | None = None

    @field_validator("*")
    @classmethod
    def _is_one_value(cls, value: object) -> object:
        if isinstance(value, SourceSpec) and value.aws is not None:
            raise ValueError("an `aws` source only signs requests: use another source here")
        return value


class GitHubAppSpec(MintingSpec):
    app_id: source_values.AppId
    private_key: "SourceSpec"
    owner: source_values.Owner | None = None
    installation_id: source_values.Installation | None = None
    repositories: Some[source_values.Repository] | None = None
    permissions: dict[source_values.Permission, Entry[source_values.Level]] | None = None
    api_url: source_values.BaseEndpoint = GITHUB_API_URL

    @field_validator("repositories", "permissions", mode="before")
    @classmethod
    def _is_not_empty(cls, value: object) -> object:
        if value in ([], {}):
            raise ValueError("GitHub takes an empty one for everything: list what the job needs")
        return value

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if (self.owner is None) == (self.installation_id is None):
            raise ValueError("name the installation with one of `owner` and `installation_id`")
        return self


class OAuth2Spec(MintingSpec):
    token_url: source_values.Endpoint
    client_id: source_values.Plain
    client_secret: "SourceSpec | None" = None
    scopes: Many[source_values.OAuthScope] | None = None
    audience: source_values.Plain | None = None
    refresh_token: "SourceSpec | None" = None
    subject_token: "SourceSpec | None" = None

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.refresh_token and self.subject_token:
            raise ValueError("give `refresh_token` or `subject_token`, not both: take one out")
        if not (self.client_secret or self.refresh_token or self.subject_token):
            raise ValueError("add `client_secret`, `refresh_token` or `subject_token`")
        return self


class AwsSpec(MintingSpec):
    access_key_id: "SourceSpec | None" = None
    secret_access_key: "SourceSpec | None" = None
    session_token: "SourceSpec | None" = None
    role_arn: source_values.RoleArn | None = None
    session_policy: source_values.SessionPolicy | None = None
    duration: source_values.SessionDuration | None = None
    sts_url: source_values.BaseEndpoint | None = None

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if (self.access_key_id is None) != (self.secret_access_key is None):
            raise ValueError(
                "give both `access_key_id` and `secret_access_key`, "
                "or neither for the gateway's own identity"
            )
        if self.session_token and not self.access_key_id:
            raise ValueError("`session_token` needs `access_key_id` and `secret_access_key`")
        for key in ("session_policy", "duration", "sts_url", "private"):
            if key in self.model_fields_set and self.role_arn is None:
                raise ValueError(f"`{key}` holds only for a role that is assumed: add `role_arn`")
        return self


class SourceSpec(Section):
    env: credential_values.SourceVariable | None = None
    file: credential_values.SourceFile | None = None
    vault: VaultSpec | None = None
    github_app: GitHubAppSpec | None = None
    oauth2: OAuth2Spec | None = None
    aws: AwsSpec | None = None
    field: source_values.JsonField | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_mapping(cls, value: object) -> object:
        if not isinstance(value, dict):
            raise ValueError(NO_VALUE if value is None else _NOT_A_SOURCE)
        if _levels(value) > _MOST_LEVELS:
            raise ValueError(f"sources are nested more than {_MOST_LEVELS} deep: use fewer")
        return value

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if len(self.model_fields_set - {"field"}) != 1:
            raise ValueError(
                "a source is one of {env: NAME}, {file: PATH}, vault, github_app, oauth2 and aws"
            )
        self.check_field(self.field)
        return self

    def check_field(self, field: str | None) -> None:
        if field is not None and (self.github_app or self.oauth2 or self.aws):
            raise ValueError(
                "a minted token is no JSON document: put `field` in the source within this one"
            )

    def within(self, location: Location = ("source",)) -> Iterator[tuple[Location, "SourceSpec"]]:
        """This source and those in it at any depth, each with the keys that lead to it."""
        yield location, self
        (kind,) = self.model_fields_set - {"field"}
        if isinstance(minting := getattr(self, kind), MintingSpec):
            for key, value in minting:
                if isinstance(value, SourceSpec):
                    yield from value.within((*location, kind, key))


def _levels(source: object) -> int:
    if not isinstance(source, dict) or not source.keys() & SourceSpec.model_fields.keys():
        return 0
    kinds = (each for each in source.values() if isinstance(each, dict))
    return 1 + max((_levels(inner) for kind in kinds for inner in kind.values()), default=0)


class PermitSpec(Section):
    """An entry of the guardrails' `sources`."""

    env: credential_values.VariablePattern | None = None
    file: credential_values.FilePattern | None = None
    vault: source_values.VaultPattern | None = None
    aws: source_values.RolePattern | None = None
    hosts: Some[credential_values.CredentialHost]
    private: Many[rule_values.Range] | None = None

    @model_validator(mode="before")
    @classmethod
    def _names_a_secret(cls, value: object) -> object:
        if isinstance(value, dict) and value.keys() & {"github_app", "oauth2"}:
            raise ValueError(
                "list the secret that it mints with, by `env`, `file` or `vault`, "
                "with the host that mints among its `hosts`"
            )
        return value

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if len(self.model_fields_set - {"private"}) != 2:
            raise ValueError("an entry has `hosts`, and one of `env`, `file`, `vault` and `aws`")
        return self
