"""`gateway serve`: run a server in this process, or in workers under a supervisor, until stopped.

Light to import: the server is loaded once the sockets are bound and the collector is off.
"""

import gc
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.core import process
from gateway.core.logs import LogWriter
from gateway.server.listeners import Listeners
from gateway.server.settings import Settings

if TYPE_CHECKING:
    from gateway.server.workers import Worker


@dataclass(frozen=True, slots=True)
class Launch:
    settings: Settings
    listeners: Listeners
    drain_timeout: float
    logging_to: Callable[[], AbstractContextManager[LogWriter]]
    greeting: str | None
    """Said once the gateway is ready."""

    def run(self, workers: int) -> None:
        """Raises StartError. Otherwise the process ends here."""
        if workers == 1:
            self._alone()
        else:
            self._supervise(workers)

    def _alone(self) -> None:
        with self.logging_to() as log:

            async def main() -> None:
                from gateway.server.serve import Server

                server = Server(self.settings, self.listeners, os.environ, log)
                with process.stop_signals() as signals:
                    async with server.serving():
                        process.freeze_heap()
                        if self.greeting:
                            log.say(self.greeting)
                        await signals.get()
                        await process.first_of(server.drain(self.drain_timeout), signals.get())
                process.exit_now(0, log.finish)

            process.run(main)

    def _supervise(self, workers: int) -> None:
        gc.disable()  # A collection would write to pages that the workers could have shared.
        from gateway.server.serve import Server
        from gateway.server.workers import Supervisor

        def work(worker: "Worker") -> None:
            with self.logging_to() as log:

                async def main() -> None:
                    server = Server(self.settings, self.listeners, os.environ, log, worker)
                    async with server.serving():
                        process.freeze_heap()
                        await worker.order()
                        await process.first_of(server.drain(self.drain_timeout), worker.order())
                    process.exit_now(0, log.finish)

                process.run(main)

        process.freeze_heap()
        supervisor = Supervisor(workers, self.listeners, self.settings.state, work, self.logging_to)
        patience = self.settings.drain_delay + self.drain_timeout
        raise SystemExit(supervisor.run(patience, self.greeting))
