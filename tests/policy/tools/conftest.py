from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run("check p.yaml", p=TEXT)` writes p.yaml, with its version, and runs `gateway policy`."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more, input=None, **files):
        for name, text in files.items():
            Path(f"{name}.yaml").write_text(f"version: 1\n{text}\n")
        arguments = ["policy", *words.split(), *more]
        return CliRunner().invoke(main, arguments, input=input, catch_exceptions=False)

    return run
