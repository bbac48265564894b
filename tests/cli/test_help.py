import re
import shlex
import subprocess
import sys
from itertools import takewhile

import click
import pytest

from gateway.cli.main import main


def commands(command, place="gateway"):
    yield place, command
    if isinstance(command, click.Group):
        ctx = click.Context(command)
        for name in command.list_commands(ctx):
            yield from commands(command.get_command(ctx, name), f"{place} {name}")


COMMANDS = dict(commands(main))


def examples(place):
    """Each one's words, up to a pipe or a redirection."""
    shown = COMMANDS[place].get_help(click.Context(COMMANDS[place], info_name=place))
    block = re.search(r"^  Examples?\b.*:\n((?:    .*\n)+)", shown, re.MULTILINE)
    assert block, f"the help of `{place}` has no example"
    lines = block[1].replace("\\\n", "").splitlines()
    return [
        list(takewhile(lambda word: word not in ("|", ">", ">>"), shlex.split(line)))
        for line in lines
    ]


@pytest.mark.parametrize("place", COMMANDS)
def test_help_has_an_example_that_the_command_accepts(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GATEWAY_STATE", str(tmp_path / "state"))
    for words in examples(place):
        assert words[: len(place.split())] == place.split()
        for name in filter(re.compile(r"[\w/*]+\.(yaml|json|key|pub)").fullmatch, words):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).touch()
        name, rest = "gateway", words[1:]
        while isinstance(COMMANDS[name], click.Group):
            name += f" {rest.pop(0)}"
        COMMANDS[name].make_context(name, rest).close()


def test_no_summary_in_a_list_of_commands_is_cut_off():
    for place, group in COMMANDS.items():
        if isinstance(group, click.Group):
            shown = group.get_help(click.Context(group, info_name=place, terminal_width=78))
            assert "..." not in shown.split("\nCommands:\n")[1]


def test_the_list_of_commands_imports_none_of_them():
    command = [sys.executable, "-X", "importtime", "-m", "gateway", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "  completion  " in done.stdout
    assert "gateway.cli.main" in done.stderr
    assert "gateway.cli.options" not in done.stderr


def test_every_flag_says_what_it_does():
    assert [
        (place, option.opts)
        for place, command in COMMANDS.items()
        for option in command.params
        if isinstance(option, click.Option) and not (option.help or option.hidden)
    ] == []
