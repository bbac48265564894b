"""Has old events pruned while a gateway serves.

Checking them is heavy, so it is left to `gateway audit prune` in a process of its own.
"""

import asyncio
import fcntl
import logging
import os
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from gateway.audit.write.encoding import timestamp
from gateway.core.logs import event
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.state import State

_LONGEST_PAUSE = 3600.0


@asynccontextmanager
async def retain(
    seconds: float, state: State, database: DatabaseUrl | None, keys: Sequence[Path]
) -> AsyncIterator[None]:
    """A prune that is under way ends with the block, and the next one finishes its work."""
    task = asyncio.create_task(_keep_pruning(seconds, state, database, keys))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _keep_pruning(
    seconds: float, state: State, database: DatabaseUrl | None, keys: Sequence[Path]
) -> None:
    """Of the processes that share a state directory, one does the work."""
    pause = min(_LONGEST_PAUSE, max(1.0, seconds / 10))
    while True:
        try:
            with (state.path / "retention.lock").open("ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                while True:
                    await _prune(timestamp(time.time() - seconds), state, database, keys)
                    await asyncio.sleep(pause)
        except BlockingIOError:
            pass
        except OSError as error:
            event(logging.ERROR, "audit_not_pruned", detail=str(error))
        await asyncio.sleep(pause)


async def _prune(
    before: str, state: State, database: DatabaseUrl | None, keys: Sequence[Path]
) -> None:
    environ = {name: value for name, value in os.environ.items() if name != "GATEWAY_DATABASE"}
    if database is not None:
        environ["GATEWAY_DATABASE"] = database.text  # Anyone can read a process's arguments.
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "gateway", "audit", "prune", "--only-old", "--retention"),
        *(f"--before={before}", f"--state={state.path}", *(f"--key={key}" for key in keys)),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=environ,
        start_new_session=True,  # Ctrl-C is for the gateway, which then ends this process.
    )
    try:
        said, complaint = await child.communicate()
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
    if child.returncode:
        last = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        detail = last.replace("with --key", "with --audit-key") or f"status {child.returncode}"
        event(logging.ERROR, "audit_not_pruned", detail=detail)
    elif said.startswith(b"Removed"):
        event(logging.INFO, "audit_pruned", detail=said.decode().strip())
