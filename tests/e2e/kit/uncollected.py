"""Runs the gateway with its collector off. SIGUSR2 lists the cycles of garbage made since the last.

python uncollected.py REPORT gateway serve ...
"""

import gc
import json
import runpy
import signal
import sys
from collections import Counter
from pathlib import Path
from types import FrameType, FunctionType, MethodType


def name(thing):
    if isinstance(thing, FrameType):
        return f"frame of {thing.f_code.co_qualname}"
    if isinstance(thing, FunctionType | MethodType):
        return thing.__qualname__
    return f"{type(thing).__module__}.{type(thing).__qualname__}"


def in_cycles(garbage):
    """Without what a cycle only keeps alive."""
    left = {id(each): each for each in garbage}
    while True:
        links = {key: left.keys() & map(id, gc.get_referents(each)) for key, each in left.items()}
        kept = {key: left[key] for key in set().union(*links.values()) if links[key]}
        if len(kept) == len(left):
            return kept.values()
        left = kept


def report(*_):
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.collect()
    gc.set_debug(0)
    found = Counter(map(name, in_cycles(gc.garbage)))
    gc.garbage.clear()
    gc.collect()
    fresh = REPORT.with_suffix(".new")
    fresh.write_text(json.dumps(found))
    fresh.replace(REPORT)


if __name__ == "__main__":
    REPORT = Path(sys.argv[1])
    gc.enable = gc.disable
    signal.signal(signal.SIGUSR2, report)
    del sys.argv[:2]
    runpy.run_path(sys.argv[0], run_name="__main__")
