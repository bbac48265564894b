"""`gateway policy keygen`, `sign` and `verify`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gateway.cli.errors import failure, policy_errors, problem_lines
from gateway.cli.output import printable
from gateway.core.values import Limits
from gateway.policy.load import loader, signing
from gateway.policy.load.errors import PolicyError
from gateway.storage.state.files import write

# Reading reports a file that cannot be read, with the cause.
_FILE = click.Path(readable=False, dir_okay=False, path_type=Path)
_files_argument = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_FILE)


@click.command()
@click.argument("file", default="policy.key", type=_FILE)
def keygen(file: Path) -> None:
    """Make a key pair for signing policies.

    The private key goes to FILE, by default policy.key, and the public one beside it with the
    suffix .pub. Neither file may exist.

    \b
    Example:
      gateway policy keygen security.key
    """
    if not file.name or file.suffix == ".pub":
        raise click.BadParameter("name the private key, as in policy.key", param_hint="FILE")
    key, public = Ed25519PrivateKey.generate(), file.with_suffix(".pub")
    with _writing(file):
        _create(file, signing.private_pem(key), 0o600)
    with _writing(public):
        try:
            _create(public, signing.public_pem(key.public_key()), 0o644)
        except OSError:
            file.unlink()
            raise
    click.echo(printable(f"{file}: the private key, for `policy sign --key`. Keep it secret."))
    click.echo(printable(f"{public}: the public key, for --trust-key."))


@click.command(short_help="Sign each policy or guardrails FILE.")
@_files_argument
@click.option("--key", metavar="FILE", required=True, type=_FILE, help="The private key, as PEM.")
def sign(files: tuple[Path, ...], key: Path) -> None:
    """Sign each policy or guardrails FILE, with all that it includes, as FILE.sig.

    If one does not load, none is signed.

    \b
    Example:
      gateway policy sign policy.yaml --key security.key
    """
    with policy_errors():
        private = signing.read_private_key(key)
        signatures = {file: signing.sign(*_identity(file), private) for file in files}
    for file, signature in signatures.items():
        target = signing.signature_path(file)
        with _writing(target):
            write(target, signature, 0o644)  # A running gateway must never read half of it.
        click.echo(printable(f"{file}: signed as {target}"))


@click.command()
@_files_argument
@click.option(
    "--trust-key",
    "key_files",
    metavar="FILE",
    required=True,
    multiple=True,
    type=_FILE,
    help="Public keys, as PEM. Repeatable.",
)
def verify(files: tuple[Path, ...], key_files: tuple[Path, ...]) -> None:
    """Check each FILE's signature as `serve --trust-key` does. Exits 1 if one fails.

    \b
    Example:
      gateway policy verify policy.yaml --trust-key security.pub
    """
    with policy_errors():
        keys = [key for file in key_files for key in signing.read_public_keys(file)]
    failed = False
    for file in files:
        try:
            identity, beside = _identity(file), signing.signature_path(file)
            signature = loader.read(beside, Limits()) if beside.exists() else b""
            signing.verify(*identity, file, signature, keys)
        except PolicyError as error:
            failed = True
            click.echo(problem_lines(error))
        else:
            click.echo(printable(f"{file}: ok"))
    if failed:
        raise SystemExit(1)


def _identity(file: Path) -> tuple[str, str]:
    """The name and digest of a policy, or of guardrails, which may have keys of their own."""
    try:
        template = loader.load_template(file)
    except PolicyError as as_policy:
        try:
            guardrails = loader.load_guardrails(file)
        except PolicyError as as_guardrails:
            raise min(as_policy, as_guardrails, key=lambda error: len(error.problems)) from None
        return guardrails.name, guardrails.digest
    return template.name, template.digest


def _create(path: Path, content: bytes, mode: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
    except OSError:
        path.unlink()
        raise


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        message = f"{path} exists, and a key is never overwritten. Give another name."
        raise failure(message) from None
    except OSError as error:
        raise failure(f"cannot write {path}: {error.strerror}") from None
