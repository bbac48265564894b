"""`gateway completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that makes Tab complete commands, flags, files and fields.

    Save it where your shell looks, in a directory that you may have to make. zsh's must be in
    $fpath.

    \b
    Examples:
      gateway completion bash > ~/.local/share/bash-completion/completions/gateway
      gateway completion zsh > ~/.zfunc/_gateway
      gateway completion fish > ~/.config/fish/completions/gateway.fish
    """
    completer = _SHELLS[shell](ctx.find_root().command, {}, "gateway", "_GATEWAY_COMPLETE")
    # Unless the function is named as its file is, zsh offers nothing at the second Tab.
    click.echo(completer.source().replace(completer.func_name, "_gateway"), nl=False)
