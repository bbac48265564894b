"""Tab is pressed in a real bash, on a terminal."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from tests.e2e.kit.waiting import PATIENCE

CASES = {
    "gateway au": "gateway audit",
    "gateway audit qu": "gateway audit query",
    "gateway audit query --gro": "gateway audit query --group-by",
    "gateway audit query --group-by rea": "gateway audit query --group-by reason",
    "gateway audit query --format cs": "gateway audit query --format csv",
    "gateway audit tail --decision de": "gateway audit tail --decision deny",
    "gateway audit events --event token_c": "gateway audit events --event token_created",
    "gateway serve --audit-stdout --policy ag": "gateway serve --audit-stdout --policy agent.yaml",
    "gateway serve --state a": "gateway serve --state archive/",
    "gateway serve --tenant ag": "gateway serve --tenant ag",
    "gateway policy check my": r"gateway policy check my\ policy.yaml",
    "gateway run -- cat ag": "gateway run -- cat agent.yaml",
    "gateway run -- cat --poli": "gateway run -- cat --poli",
    "gateway policy explain --body @- --hea": "gateway policy explain --body @- --header",
    "gateway completion z": "gateway completion zsh",
    "gateway nonsense --x=$(y) z": "gateway nonsense --x=$(y) z",
}


def script(shell):
    done = CliRunner().invoke(main, ["completion", shell])
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    """The line after a Tab."""
    home = tmp_path_factory.mktemp("completion")
    (home / "archive").mkdir()
    for name in ("agent.yaml", "my policy.yaml"):
        (home / name).touch()
    show = r"""bind -x '"\C-t": echo "<<$READLINE_LINE>>"; READLINE_LINE='"""
    (home / "rc").write_text(f"set -u\n{script('bash')}\n{show}\necho '<<ready>>'\n")
    terminal, far_end = pty.openpty()
    bash = subprocess.Popen(
        [shutil.which("bash"), "--noprofile", "--rcfile", "rc", "-i"],
        env={
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "HOME": str(home),
            "TERM": "dumb",
        },
        cwd=home,
        stdin=far_end,
        stdout=far_end,
        stderr=far_end,
        start_new_session=True,
    )
    os.close(far_end)

    def press(keys):
        os.write(terminal, keys.encode())
        shown = ""
        while not (line := re.search("<<(.*)>>", shown)):
            assert select.select([terminal], [], [], PATIENCE)[0], shown
            shown += os.read(terminal, 4096).decode()
        return line[1].rstrip()

    press("")
    yield lambda typed: press(f"{typed}\t\x14")
    bash.kill()
    bash.wait()
    os.close(terminal)


@pytest.mark.parametrize(("typed", "completed"), CASES.items())
def test_tab_completes_in_bash(complete, typed, completed):
    assert complete(typed) == completed


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_gateway_answers_what_the_other_shells_scripts_ask(shell):
    variable, request = re.search(r"(_\w+_COMPLETE)=(\w+)", script(shell)).groups()
    word = "1" if shell == "zsh" else "au"
    asked = {variable: request, "COMP_WORDS": "gateway au", "COMP_CWORD": word}
    assert "audit" in CliRunner().invoke(main, prog_name="gateway", env=asked).stdout


def test_the_zsh_function_has_the_name_of_the_file_that_the_manual_saves_it_in():
    assert "\n_gateway() {" in script("zsh")
