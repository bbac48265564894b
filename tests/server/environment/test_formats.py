import json
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.server.environment.formats import as_dotenv, as_json, as_shell
from gateway.server.environment.variables import Environment

PIECES = [*"'\"`$\\\n\r\t #;&|*~!=é", "a", "${HOME}", "$(echo ran)"]
values = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


def value_in_shell(text):
    script = f'{text}printf %s "$V"'
    return subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout.decode()


@given(values)
def test_any_value_stays_text_in_a_shell_and_in_json(value):
    environment = Environment({"V": value}, ())
    assert value_in_shell(as_shell(environment)) == value
    assert json.loads(as_json(environment)) == {"V": value}


@settings(max_examples=200)
@given(values)
@example("it's $(echo ran)")
def test_dotenv_value_needs_no_unescaping_and_is_safe_to_source_or_is_refused(value):
    try:
        text = as_dotenv(Environment({"V": value}, ()))
    except ValueError as error:
        assert "--format json" in str(error)
        assert set(value) & set("\\\r\n'{")
    else:
        assert text in (f"V={value}\n", f"V='{value}'\n", f'V="{value}"\n')
        assert value_in_shell(text) == value


@pytest.mark.parametrize("name", ["A;echo ran", "A B", "A\n", "-f", "1A", ""])
def test_name_that_a_shell_would_misread_is_refused(name):
    for write, environment in [
        (as_shell, Environment({name: "x"}, ())),
        (as_shell, Environment({}, (name,))),
        (as_dotenv, Environment({name: "x"}, ())),
    ]:
        with pytest.raises(ValueError, match="cannot be a variable's name"):
            write(environment)
