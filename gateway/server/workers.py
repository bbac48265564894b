"""`gateway serve --workers`: a supervisor, and the processes that it forks to share its sockets.

The supervisor has no event loop, no database connection and no lasting thread, so it can fork at
any time. It alone counts signals: a terminal or a service manager sends them to every process.
"""

import asyncio
import logging
import mmap
import os
import signal
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import NoReturn

from gateway.core.logs import LogWriter, event
from gateway.server import startup
from gateway.server.listeners import Listeners
from gateway.server.settings import StartError
from gateway.server.telemetry.shared_metrics import SharedMetrics, WorkerMetrics
from gateway.storage.state import Running, State, StateError

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_MIN_BACKOFF, _MAX_BACKOFF = 0.1, 10.0
_STEADY_AFTER = 30.0
_EXIT_TIMEOUT = 30
"""How long a worker has to store its records, once the wait for its requests is over."""


@dataclass(frozen=True, slots=True)
class Worker:
    """What a forked process has of its supervisor."""

    number: int
    replacement: bool
    supervisor: int
    metrics: WorkerMetrics
    _pipe: Connection
    _started: mmap.mmap

    def all_serve(self) -> bool:
        """Whether the start is over: every worker has served, and commands find the gateway."""
        return bool(self._started[0])

    def announce(self, running: Running) -> None:
        self._send(running)

    def ready(self, fields: Mapping[str, object]) -> None:
        self._send(dict(fields))

    def failed(self, error: StartError) -> None:
        self._send(str(error))

    async def wait_for_stop(self) -> None:
        """Wait to be told to stop. Once the supervisor is gone, every call returns at once."""
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._pipe.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._pipe.fileno())
        try:
            self._pipe.recv_bytes()
        except (EOFError, OSError):
            signal.alarm(_EXIT_TIMEOUT)  # Nobody is left to kill it, should it hang.

    def _send(self, message: object) -> None:
        with suppress(OSError):  # `wait_for_stop` notices that the supervisor is gone.
            self._pipe.send(message)


@dataclass(slots=True)
class _Child:
    number: int
    pid: int
    started: float
    ready: bool = False
    problem: str | None = None


class Supervisor:
    """`work` runs in each worker. `logging_to` opens the log for a moment."""

    def __init__(
        self,
        count: int,
        listeners: Listeners,
        state: State,
        work: Callable[[Worker], None],
        logging_to: Callable[[], AbstractContextManager[LogWriter]],
    ) -> None:
        self._count = count
        self._listeners = listeners
        self._state = state
        self._work = work
        self._logging_to = logging_to
        self._metrics = SharedMetrics(count)
        self._children: dict[Connection, _Child] = {}
        self._due: dict[int, float] = {}
        self._backoffs = [_MIN_BACKOFF] * count
        self._signals, self._wakeup = socket.socketpair()
        self._announcement = ExitStack()
        self._announce: Callable[[Running], None] | None = None
        self._running: Running | None = None
        self._fields: dict[str, object] = {}
        self._serving = False
        self._started = mmap.mmap(-1, 1)
        self._stop_requests = 0

    def run(self, drain_timeout: float, greeting: str | None) -> int:
        """Serve until told to stop, and return the exit status. Raises StartError."""
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno())
        for number in _SIGNALS:
            # Not SIG_IGN, which the commands that workers run would inherit.
            signal.signal(number, lambda *_: None)
        with self._announcement:
            try:
                self._start(greeting)
                while not self._stop_requests:
                    self._replace()
            except BaseException:
                self._stop(0)
                raise
            clean = self._stop(drain_timeout)
        self._log(logging.INFO, "stopped")
        return 0 if clean else 1

    def _start(self, greeting: str | None) -> None:
        # One goes ahead: it makes the keys and tables, and meets any mistake in the settings.
        for numbers in (range(1), range(1, self._count)):
            try:
                for number in numbers:
                    self._fork(number)
            except OSError as error:
                raise StartError(f"cannot start a worker: {error.strerror}.") from None
            while not all(child.ready for child in self._children.values()):
                ended = self._poll(None)
                if self._stop_requests:
                    return
                for child, status in ended:
                    raise StartError(child.problem or f"a worker ended at its start ({status}).")
        assert self._running is not None
        with startup.explained():
            self._announce = self._announcement.enter_context(self._state.announce(self._running))
        self._serving = True
        self._started[0] = 1
        pids = [child.pid for child in self._children.values()]
        with self._logging_to() as log:
            event(logging.INFO, "ready", **self._fields, workers=pids)
            if greeting:
                log.say(greeting)

    def _replace(self) -> None:
        timeout = max(0, min(self._due.values()) - time.monotonic()) if self._due else None
        for child, status in self._poll(timeout):
            if time.monotonic() - child.started > _STEADY_AFTER:
                self._backoffs[child.number] = _MIN_BACKOFF
            self._try_later(child.number, pid=child.pid, status=status, detail=child.problem)
        for number, due in list(self._due.items()):
            if due <= time.monotonic() and not self._stop_requests:
                del self._due[number]
                try:
                    self._fork(number)
                except OSError as error:
                    self._try_later(number, detail=f"cannot start a worker: {error.strerror}.")

    def _try_later(self, number: int, **fields: object) -> None:
        backoff = self._backoffs[number]
        self._backoffs[number] = min(2 * backoff, _MAX_BACKOFF)
        self._due[number] = time.monotonic() + backoff
        self._log(logging.ERROR, "worker_died", worker=number, **fields, retry_in=backoff)

    def _stop(self, timeout: float) -> bool:
        """Whether every worker ended of itself, and well."""
        self._serving = False
        # While any process holds the socket, the kernel goes on taking connections for it.
        self._listeners.close()
        if not self._stop_requests:
            self._request_stop()
        clean, deadline = True, time.monotonic() + timeout
        while (
            self._children and self._stop_requests < 2 and (left := deadline - time.monotonic()) > 0
        ):
            clean &= self._ended_well(self._poll(min(left, 3600)))
        self._request_stop()
        deadline = time.monotonic() + _EXIT_TIMEOUT
        while self._children:
            if time.monotonic() > deadline:
                for child in self._children.values():
                    os.kill(child.pid, signal.SIGKILL)
            clean &= self._ended_well(self._poll(1))
        return clean

    def _ended_well(self, ended: list[tuple[_Child, str]]) -> bool:
        bad = [(child, status) for child, status in ended if child.ready and status != "exit 0"]
        for child, status in bad:
            self._log(
                logging.ERROR, "worker_died", worker=child.number, pid=child.pid, status=status
            )
        return not bad

    def _request_stop(self) -> None:
        """The first request starts the drain, and the second ends it."""
        self._stop_requests += 1
        if self._stop_requests <= 2:
            for pipe in self._children:
                with suppress(OSError):  # It has just died.
                    pipe.send_bytes(b"stop")

    def _poll(self, timeout: float | None) -> list[tuple[_Child, str]]:
        """Take in what has happened. Returns the workers that have ended, and how."""
        ended = []
        for source in wait([self._signals, *self._children], timeout):
            if not isinstance(source, Connection):
                self._signals.recv(1)
                self._request_stop()
                continue
            child = self._children[source]
            try:
                message = source.recv()
            except (EOFError, OSError):
                del self._children[source]
                source.close()
                code = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
                self._metrics.worker_ended(child.number, died=not self._stop_requests)
                ended.append((child, f"exit {code}" if code >= 0 else f"signal {-code}"))
            else:
                self._on_message(child, message)
        return ended

    def _on_message(self, child: _Child, message: Running | dict[str, object] | str) -> None:
        if isinstance(message, str):
            child.problem = message
        elif isinstance(message, dict):
            child.ready, self._fields = True, message
            if self._serving:
                self._log(logging.INFO, "worker_replaced", worker=child.number, pid=child.pid)
        else:
            self._running = message
            try:
                if self._announce is not None:
                    self._announce(message)
            except StateError as error:
                self._log(logging.WARNING, "announcement_failed", detail=str(error))

    def _fork(self, number: int) -> None:
        ours, theirs = Pipe()
        with theirs:
            supervisor = os.getpid()
            if (pid := os.fork()) == 0:
                ours.close()
                self._run_worker(number, supervisor, theirs)
        self._children[ours] = _Child(number, pid, time.monotonic())

    def _run_worker(self, number: int, supervisor: int, pipe: Connection) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            self._signals.close()
            self._wakeup.close()
            # A worker that held another's pipe open would hide the supervisor's death from it.
            for inherited in self._children:
                inherited.close()
            metrics = self._metrics.for_worker(number)
            worker = Worker(number, self._serving, supervisor, metrics, pipe, self._started)
            try:
                self._work(worker)
            except StartError as error:
                worker.failed(error)
        except Exception:
            with self._logging_to():
                logging.getLogger(__name__).exception("internal_error")
        finally:
            os._exit(1)  # Never back into the supervisor's own code.

    def _log(self, level: int, name: str, **fields: object) -> None:
        with self._logging_to():
            event(level, name, **fields)
