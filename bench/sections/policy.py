"""What the size of a policy costs: the time to decide among its rules, and to load them."""

import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.report import Row, Target, under
from bench.rig import BenchError, Effort, Rig
from bench.subjects import PROGRAMS, interleaved
from gateway.core.errors import Reason
from gateway.core.values import Request
from gateway.policy.eval.policy import Policy
from gateway.policy.load.loader import load

_FEW, _MANY = 10, 10_000
_DECISIONS = 30_000
_MOST_TIMES = 2

type _Case = tuple[Request, Reason]


def measure(rig: Rig, effort: Effort) -> Iterator[Row]:
    files = {size: write(rig.directory, size) for size in (_FEW, _MANY)}
    policies = {size: load(file) for size, file in files.items()}
    micros: dict[int, list[float]] = defaultdict(list)
    for size in interleaved(list(files), effort.rounds):
        micros[size].append(_decide(policies[size], _cases(size)))
    for size in files:
        yield Row(f"a decision among {size:,} rules, µs", {"gateway": micros[size]}, digits=1)
    ratios = [many / few for few, many in zip(micros[_FEW], micros[_MANY], strict=True)]
    target = Target(f"at most {_MOST_TIMES}", median(ratios) <= _MOST_TIMES)
    yield Row(f"among {_MANY:,} rules, times among {_FEW}", {"gateway": ratios}, target, digits=2)
    seconds = [_load(files[_MANY]) for _ in range(effort.rounds)]
    yield Row(f"loading {_MANY:,} rules, s", {"gateway": seconds}, under(3, seconds), digits=2)
    seconds = [_explain(files[_MANY]) for _ in range(effort.rounds)]
    yield Row(f"`policy explain` on {_MANY:,} rules, s", {"gateway": seconds}, digits=2)


def write(directory: Path, size: int) -> Path:
    """Of each ten rules, one denies and two have a wildcard host."""
    allow: list[str] = []
    deny: list[str] = []
    for n in range(size):
        host = f"*.h{n}.example.com" if n % 5 == 1 else f"api.h{n}.example.com"
        rule = f'  - {{hosts: ["{host}"], methods: [GET, POST], paths: ["/v1/p{n}/**"]}}'
        (deny if n % 10 == 9 else allow).append(rule)
    file = directory / f"rules-{size}.yaml"
    file.write_text("\n".join(["version: 1", "allow:", *allow, "deny:", *deny, ""]))
    return file


def _cases(size: int) -> list[_Case]:
    """Requests go to every rule in turn, so that no cache hides the policy's size."""
    cases = []
    for turn in range(_DECISIONS):
        n = turn % size
        host, reason = f"api.h{n}.example.com", Reason.ALLOWED
        if n % 10 == 9:
            reason = Reason.DENIED_BY_RULE
        elif n % 10 == 8:
            host, reason = f"other.h{n}.example.com", Reason.NO_MATCHING_RULE
        cases.append((Request("GET", "https", host, 443, f"/v1/p{n}/items"), reason))
    return cases


def _decide(policy: Policy, cases: list[_Case]) -> float:
    # Untimed, since a rule's paths are compiled when they are first used.
    if any(policy.decide(request).reason is not reason for request, reason in cases):
        raise BenchError("gateway: a decision is not the one that the policy was written to give")
    begun = time.process_time()
    for request, _ in cases:
        policy.decide(request)
    return (time.process_time() - begun) / len(cases) * 1e6


def _load(file: Path) -> float:
    begun = time.perf_counter()
    load(file)
    return time.perf_counter() - begun


def _explain(file: Path) -> float:
    command = [str(PROGRAMS / "gateway"), "policy", "explain", str(file)]
    command += ["GET", f"https://api.h{_MANY - 3}.example.com/v1/p{_MANY - 3}"]
    begun = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BenchError(f"gateway policy explain failed: {(done.stderr or done.stdout).strip()}")
    return time.perf_counter() - begun
