import os
import tempfile

from gateway.cli.demo.log import fresh_state


def test_without_a_usable_home_the_log_is_kept_in_the_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "file").touch()
    with fresh_state({"HOME": str(tmp_path / "file")}) as state:
        assert state == tmp_path / f"sandbox-gateway-demo-{os.geteuid()}"


def test_log_behind_a_link_is_not_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "real").mkdir(mode=0o700)
    (tmp_path / "real/gateway.db").write_text("matters")
    (tmp_path / "sandbox-gateway-demo").symlink_to("real")
    with fresh_state({"XDG_STATE_HOME": str(tmp_path)}):
        assert (tmp_path / "real/gateway.db").read_text() == "matters"
