"""How a value is checked, with its parameters filled in, and the base of every section."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from gateway.policy.load.errors import MOST_PROBLEMS, quoted, suggestion
from gateway.policy.load.substitution import Scope, Text, names_in, trials

NO_VALUE = 'there is no value here: give one, or take the key out (the text "null" needs quotes)'
_NO_SUBSTITUTION = (
    "a parameter cannot stand here, only in conditions, `credential`, `private`, `narrow` values, "
    "`with`, and a credential's `hosts`, `source` and `aws_sigv4`: write the value out"
)
EMPTY = "an empty list or mapping is not taken as 'anything': fill it in, or take the key out"


@dataclass(slots=True)
class Context:
    scope: Scope = field(default_factory=dict)
    left: int = 4 * MOST_PROBLEMS
    """Bounds the errors, or aliases of one invalid rule could fill the memory.

    An error is counted once for each list that it lies in.
    """


def any_text(value: object) -> str:
    if value is None:
        raise ValueError(NO_VALUE)
    if not isinstance(value, str):
        raise ValueError("expected text: put it in quotes if it holds {, [ or a colon")
    return str(value)


def check_declared(names: Iterable[str], info: ValidationInfo) -> Scope:
    scope = (info.context or Context()).scope
    for name in names:
        if name not in scope:
            near = suggestion(name, scope)
            fix = f"{near} Or declare it" if near.endswith("?") else "declare it"
            raise ValueError(f"no parameter is {quoted(name)}: {fix} under `params`")
    return scope


def filled_in[T](
    text: str, info: ValidationInfo, parse: Callable[[str], T], check: Callable[[Text], object]
) -> T:
    """Before its values are known, text is invalid only if it is with every stand-in."""
    first_error = None
    for filled in trials(text, check_declared(names_in(text), info)):
        try:
            check(filled)
            return parse(filled.text)
        except ValueError as error:
            first_error = first_error or error
    raise ValueError(str(first_error))


def anywhere(_: Text) -> None:
    """For a place where no value can change the meaning of the text around it."""


def checked(
    parse: Callable[[str], object],
    check_params: Callable[[Text], object] | None = None,
    *,
    secret: bool = False,
    written_as: Any = str,
) -> PlainValidator:
    """`check_params` permits parameters, and checks their values.

    `secret` is for places where a user may paste a secret by mistake: it is never quoted.
    """

    def validate(value: object, info: ValidationInfo) -> object:
        text = any_text(value)
        try:
            if not text.isprintable():
                raise ValueError("take out the line break or invisible character")
            if "${" not in text:
                return parse(text)
            if check_params is None and names_in(text):
                raise ValueError(_NO_SUBSTITUTION)
            return filled_in(text, info, parse, check_params or anywhere)
        except ValueError as error:
            raise ValueError(str(error) if secret else f"{quoted(text)}: {error}") from None

    return PlainValidator(validate, json_schema_input_type=written_as)


def as_list(value: object) -> list[Any]:
    """A single value stands for a list of one."""
    return value if isinstance(value, list) else [value]


def is_spent(info: ValidationInfo) -> bool:
    """Whether entries go unchecked, and stand as None. The file has then already failed."""
    return info.context is not None and info.context.left <= 0


def _within_budget(value: object, check: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    context: Context = info.context or Context()
    if is_spent(info):
        return None
    try:
        return check(value)
    except ValidationError as error:
        context.left -= error.error_count()
        raise


type Entry[T] = Annotated[T, WrapValidator(_within_budget)]
type Many[T] = Annotated[list[Entry[T]], BeforeValidator(as_list)]
type Some[T] = Annotated[list[Entry[T]], Field(min_length=1), BeforeValidator(as_list)]


class Section(BaseModel):
    """A mapping with fixed keys. None stands for a key that is left out, never for a null.

    Each key needs a docstring: editors show it, by way of `gateway policy schema`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _has_value(cls, value: object) -> object:
        if value is None:
            raise ValueError(NO_VALUE)
        return value


class FilledSection(Section):
    @model_validator(mode="after")
    def _is_filled(self) -> Self:
        if not self.model_fields_set:
            raise ValueError(EMPTY)
        return self
