"""The metrics of all workers, in memory that they share, so that any of them can answer a scrape.

Each worker writes only its own row, and its replacement counts on from there. Every cell is one
aligned double that means something alone, so nobody needs a lock, which could die with its holder.
"""

import mmap

from gateway.server.telemetry.metrics import FAMILIES, Samples

_FAMILIES = {series: family for family in FAMILIES for series in family.series()}
_CELLS = {series: cell for cell, series in enumerate(_FAMILIES)}
_ALIVE, _DEATHS = _CELLS["workers",], _CELLS["worker_deaths_total",]


class SharedMetrics:
    """Made before the workers are forked. It writes to a row only while that has no worker."""

    def __init__(self, workers: int) -> None:
        width = len(_CELLS)
        cells = memoryview(mmap.mmap(-1, 8 * width * workers)).cast("d")
        self._rows = [cells[n * width : (n + 1) * width] for n in range(workers)]

    def for_worker(self, worker: int) -> "WorkerMetrics":
        return WorkerMetrics(self._rows[worker], self._rows)

    def worker_ended(self, worker: int, *, died: bool) -> None:
        """The worker has ended: its counters stay, and its gauges go."""
        self._rows[worker][_ALIVE] = 0
        self._rows[worker][_DEATHS] += died


class WorkerMetrics:
    def __init__(self, own: "memoryview[float]", rows: "list[memoryview[float]]") -> None:
        self._own = own
        self._rows = rows
        self._inherited = {
            series: 0.0 if family.kind == "gauge" else own[_CELLS[series]]
            for series, family in _FAMILIES.items()
        }

    def publish(self, own: Samples) -> None:
        for series, value in own.items():
            self._own[_CELLS[series]] = self._inherited[series] + value

    def aggregate(self, own: Samples) -> Samples:
        # Published first: what one scrape has shown, no later one may lack.
        self.publish(own)
        alive = [row for row in self._rows if row[_ALIVE]]
        return {
            series: family.combine(
                row[_CELLS[series]] for row in (alive if family.kind == "gauge" else self._rows)
            )
            for series, family in _FAMILIES.items()
        }
