import os

import pytest

from gateway.core.values import Limits
from gateway.policy.load.errors import PolicyError
from gateway.policy.load.loader import load_template
from gateway.policy.load.watcher import watcher_of
from tests.policy.kit import request

OPEN = "version: 1\nallow: {hosts: a.test}\n"
CLOSED = OPEN + "deny: {hosts: a.test}\n"


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "p.yaml"
    path.write_text(CLOSED)
    return path


def watch(path, sleep=lambda seconds: None):
    watcher = watcher_of(path, load_template, Limits(), sleep=sleep)
    watcher.load()
    return watcher


def allows(template):
    return template.bind().decide(request("/")).allowed


def test_a_change_is_loaded_once_even_if_size_and_time_stay(path):
    watcher, before = watch(path), path.stat()
    assert watcher.poll() is None
    path.write_text(OPEN + "deny: {hosts: b.test}\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert allows(watcher.poll())
    assert watcher.poll() is None


@pytest.mark.parametrize("broken", ["", "version: 1\nalow: []", None])
def test_a_broken_version_is_reported_once(path, broken):
    watcher = watch(path)
    path.unlink()
    if broken is not None:
        path.write_text(broken)
    assert isinstance(watcher.poll(), PolicyError)
    assert watcher.poll() is None
    path.write_text(CLOSED)
    assert watcher.poll().bind().decide(request("/")).rule == "deny[0]"


@pytest.mark.parametrize("half", ["", OPEN])
def test_a_half_written_file_is_not_loaded(path, half):
    watcher = watch(path, lambda seconds: path.write_text(CLOSED + "# new\n"))
    path.write_text(half)
    assert watcher.poll() is None
    assert not allows(watcher.load())


def test_a_file_caught_twice_at_the_same_half_is_not_loaded(path):
    watcher = watch(path, lambda seconds: os.utime(path, (1, 1)))
    path.write_text(OPEN)
    assert watcher.poll() is None


def test_a_file_cut_short_must_stay_so_for_longer(path):
    waits = []
    watcher = watch(path, waits.append)
    for text in (OPEN, CLOSED):
        path.write_text(text)
        watcher.poll()
    assert waits == [1.0, 0.3]


def test_swapping_a_config_maps_data_link_reloads(tmp_path):
    for name, text in (("..1", CLOSED), ("..2", OPEN)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "p.yaml").write_text(text)
    (tmp_path / "..data").symlink_to("..1")
    (tmp_path / "p.yaml").symlink_to("..data/p.yaml")
    watcher = watch(tmp_path / "p.yaml")
    (tmp_path / "..data_tmp").symlink_to("..2")
    (tmp_path / "..data_tmp").replace(tmp_path / "..data")
    assert allows(watcher.poll())
