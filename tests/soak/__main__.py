"""`scripts/soak`."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from gateway.core.units import parse_duration
from tests.soak.checks import judge
from tests.soak.report import report
from tests.soak.run import soak


def main():
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"seed {options.seed}, files in {directory}", flush=True)
    try:
        evidence = soak(directory, options.duration, options.seed, _tell)
    except KeyboardInterrupt:
        shutil.rmtree(directory)
        return 130
    findings = judge(evidence)
    print(report(evidence, findings))
    if any(findings.values()):
        print(f"\nThe gateway's log is kept in {directory}. --seed {options.seed} repeats the run.")
        return 1
    shutil.rmtree(directory)
    return 0


def _options():
    parser = argparse.ArgumentParser(
        prog="scripts/soak",
        description="Runs mixed traffic through a gateway under faults, and checks its promises "
        "against what the upstreams received. Exits with 1 on a finding.",
        epilog="Example: scripts/soak --duration 3m --seed 7",
    )
    parser.add_argument(
        "--duration",
        type=_duration,
        default="10m",
        metavar="TIME",
        help="how long faults keep coming (default: 10m). Each comes at least once",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=random.randrange(10**6),
        metavar="N",
        help="fixes the order and length of the faults (default: a new one)",
    )
    return parser.parse_args()


def _duration(text):
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _tell(episode):
    seconds = episode.ended - episode.began
    print(f"  {episode.fault}: {episode.problem or f'{seconds:.1f} s'}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
