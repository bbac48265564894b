import pytest

from tests.e2e.kit.sandbox import PYTHON, Project, sh

MIB = 2**20
OVER = {
    "memory": f"import mmap; mmap.mmap(-1, {600 * MIB}, mmap.MAP_PRIVATE)",
    "file_size": f"open('big', 'wb').truncate({MIB + 1})",
    "processes": """
children = []
try:
    for _ in range(100):
        children.append(subprocess.Popen('cat', stdin=subprocess.PIPE))
finally:
    for child in children:
        child.communicate()
""",
}
UNDER = {
    "memory below the cap": f"import mmap; mmap.mmap(-1, {400 * MIB}, mmap.MAP_PRIVATE)",
    "a file as large as the cap": f"open('big', 'wb').truncate({MIB})",
    "node": sh("node -e 'console.log(1)'"),
    "java": sh("java -version"),
    "no way to raise a cap": sh("! ulimit -d unlimited && ! ulimit -f unlimited"),
}


@pytest.fixture(scope="module")
def tried():
    with Project() as project:
        project.policy(memory="512MiB", file_size="1MiB", processes=80)
        yield project.attempt(OVER | UNDER), project.attempt(OVER, confined=False)


@pytest.mark.parametrize("cap", OVER)
def test_going_over_a_limit_fails_only_inside(tried, cap):
    inside, outside = tried
    assert outside[cap] is None
    assert "Error(" in inside[cap]


@pytest.mark.parametrize("name", UNDER)
def test_under_the_caps_there_is(tried, name):
    assert tried[0][name] is None


@pytest.mark.parametrize(
    ("cap", "value", "command", "status"),
    [
        ("cpu", "1s", [PYTHON, "-ISc", "while True: pass"], 152),
        ("file_size", "1KiB", ["sh", "-c", "head -c 2000 /dev/zero > big"], 153),
        ("timeout", "1s", ["sh", "-c", "trap '' TERM; sleep 600"], 124),
    ],
)
def test_the_limit_that_ended_the_command_is_named_and_recorded(cap, value, command, status):
    with Project() as project:
        project.policy(**{cap: value})
        project.args.append("--quiet")
        done = project.run(*command)
        assert done.returncode == status
        assert done.stderr.endswith(f"gateway: the {cap} cap of {value} ended the command\n")
        ended, started = project.audit("events", "--event", "run_started", "--event", "run_ended")
        assert started["command"] == str(command[0])
        assert (ended["cap"], ended["exit_status"]) == (cap, status)


def test_root_is_warned_about_processes_and_a_kill_is_not_blamed_on_a_cap():
    with Project("root") as project:
        project.policy(processes=50, cpu="1m")
        done = project.run("sh", "-c", "kill -9 $$")
        assert done.returncode == 137
        assert "root is exempt from the `processes` cap" in done.stderr
        assert "ended the command" not in done.stderr
