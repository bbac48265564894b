import errno
import fcntl
import threading

import pytest

from gateway.core import closed_files
from gateway.core.closed_files import StillOpen
from gateway.core.watcher import Watcher, watcher_by_paths


@pytest.fixture(params=["own", "another user's"])
def path(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EACCES, "Permission denied")

    if request.param != "own":  # The kernel's answer to a lease on such a file.
        monkeypatch.setattr(fcntl, "fcntl", refuse)
    (path := tmp_path / "file").write_bytes(b"old")
    return path


@pytest.mark.parametrize("anew", [False, True])
def test_a_file_loads_only_once_its_writer_has_closed_it(path, anew):
    watcher = Watcher(lambda read: read(path), sleep=lambda _: None)
    assert watcher.load() == b"old"
    if anew:
        path.unlink()
    with path.open("wb", buffering=0) as file:
        file.write(b"half")
        assert "open for writing" in str(watcher.poll())
        assert watcher.poll() is None
        file.write(b" and the rest")
        assert watcher.poll() is None
    assert watcher.poll() == b"half and the rest"


def test_a_file_renamed_over_a_stalled_one_loads(path):
    watcher = Watcher(lambda read: read(path), sleep=lambda _: None)
    watcher.load()
    with path.open("wb", buffering=0) as file:
        file.write(b"half")
        watcher.poll()
        path.with_suffix(".new").write_bytes(b"whole")
        path.with_suffix(".new").replace(path)
        file.write(b"more")
        assert watcher.poll() == b"whole"


def test_a_library_is_not_given_the_path_of_half_a_file(path):
    watcher = watcher_by_paths([path], path.read_bytes)
    watcher.load()
    with path.open("wb", buffering=0) as file:
        file.write(b"half")
        assert isinstance(watcher.poll(), StillOpen)


def test_a_start_waits_for_a_writer_but_not_for_ever(tmp_path):
    with (path := tmp_path / "file").open("wb", buffering=0) as file:
        file.write(b"half")
        with pytest.raises(StillOpen):
            closed_files.read(path, 100, timeout=0.1)
        threading.Timer(0.2, lambda: (file.write(b", rest"), file.close())).start()
        assert closed_files.read(path, 100) == b"half, rest"
