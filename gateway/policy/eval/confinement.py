"""A policy's `sandbox` section: what a command under `gateway run` can see, and its caps."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Confinement:
    """Paths are as written, since they start at the working directory. Times are seconds."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = (".",)
    env: tuple[str, ...] = ()
    set_env: Mapping[str, str] = field(default_factory=dict)
    memory: int | None = None
    cpu: float | None = None
    processes: int | None = None
    file_size: int | None = None
    timeout: float | None = None
