"""The caps, as rlimits, and how to tell that one has ended the command."""

import math
import resource
import signal

from gateway.core.units import format_duration, format_size
from gateway.policy.eval.confinement import Confinement

_CPU_GRACE = 1
"""Seconds from SIGXCPU to SIGKILL, for a program that ignores the first."""


def apply_caps(pid: int, caps: Confinement, open_files: int) -> None:
    """`open_files` is the soft limit that the user had, before the gateway raised its own."""
    # A core dump is handed to a program outside, and can be as large as the disk.
    limits = {resource.RLIMIT_CORE: (0, 0)}
    if caps.memory is not None:
        # Not RLIMIT_AS: Node, Java and Go reserve gigabytes that they never touch.
        limits[resource.RLIMIT_DATA] = (caps.memory, caps.memory)
    if caps.cpu is not None:
        limits[resource.RLIMIT_CPU] = (math.ceil(caps.cpu), math.ceil(caps.cpu) + _CPU_GRACE)
    if caps.processes is not None:  # The sandbox's init is counted too.
        limits[resource.RLIMIT_NPROC] = (caps.processes + 1, caps.processes + 1)
    if caps.file_size is not None:
        limits[resource.RLIMIT_FSIZE] = (caps.file_size, caps.file_size)
    limits[resource.RLIMIT_NOFILE] = (open_files, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    for kind, (soft, hard) in limits.items():
        most = resource.prlimit(pid, kind)[1]
        if most != resource.RLIM_INFINITY:
            soft, hard = min(soft, most), min(hard, most)
        resource.prlimit(pid, kind, (soft, hard))


def cap_that_ended(caps: Confinement, status: int, cpu_used: float) -> str | None:
    """Running out of memory or processes is only an error to the program, and cannot be seen."""
    killed_by = status - 128
    # The kernel enforces the cap by clock ticks, which on a busy machine run ahead of `cpu_used`.
    if caps.cpu is not None and killed_by == signal.SIGXCPU:
        return "cpu"
    if caps.cpu is not None and killed_by == signal.SIGKILL:
        return "cpu" if cpu_used >= 0.9 * math.ceil(caps.cpu) else None
    if caps.file_size is not None and killed_by == signal.SIGXFSZ:
        return "file_size"
    return None


def described(caps: Confinement, cap: str) -> str:
    value = getattr(caps, cap)
    return f"{cap} cap of {format_size(value) if cap == 'file_size' else format_duration(value)}"
