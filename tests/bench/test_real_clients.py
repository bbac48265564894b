"""The checks that keep `tools` and `events` from timing something else."""

from dataclasses import replace

import pytest

from bench import packages
from bench.event_delays import time_events
from bench.feed import Feed
from bench.forge import forge
from bench.jobs import Job, time_job
from bench.rig import BenchError, Rig
from bench.subjects import direct


@pytest.fixture(scope="module")
def rig():
    with Rig.running() as rig:
        yield rig


def test_a_clone_counts_only_with_the_secret_and_every_file(rig):
    root = rig.directory / "forge"
    (root / "git").mkdir(parents=True)
    packages.write_repository(root / "git" / "bench.git", files=8, commits=3)
    with forge(rig, root) as there, direct(there) as subject:
        command = f"git clone https://localhost:{there.port}/git/bench.git"
        job = Job("a clone", command, "bench/src/*/f*", 9)
        with pytest.raises(BenchError, match="left 8 of 9 files"):
            time_job(job, subject)
        with pytest.raises(BenchError, match="a clone failed"):
            time_job(job, replace(subject, rig=replace(there, secret="another")))


def test_a_gateway_that_lets_the_secret_into_an_event_is_not_timed(rig):
    with direct(rig) as subject, Feed.listening(rig) as feed:
        assert len(time_events(subject, "HTTP/1.1", feed, 3)) == 3
        with pytest.raises(BenchError, match="scrubbing is off"):
            time_events(replace(subject, name="gateway"), "HTTP/1.1", feed, 3)
