"""`python sabotage.py FILE GATEWAY ARGS…` runs a gateway in which the step named in FILE raises."""

import os
import runpy
import sys
from importlib import import_module
from pathlib import Path

BEFORE_SENDING = {
    "canonicalise": "gateway.pipeline:canonicalise",
    "_decide": "gateway.pipeline:Pipeline._decide",
    "decide": "gateway.policy.policy:Policy.decide",
    "enforce": "gateway.pipeline:enforce",
    "confirm": "gateway.passage.traffic:Traffic.confirm",
    "check_switch": "gateway.passage.traffic:Traffic.check_switch",
    "check_room": "gateway.passage.between:Between.check_room",
    "once": "gateway.passage.between:Between.once",
    "approve": "gateway.passage.between:Between.approve",
    "limit": "gateway.passage.between:Between.limit",
    "commit": "gateway.passage.between:Between.commit",
    "onward": "gateway.passage.ledger:Ledger.onward",
    "partial": "gateway.pipeline:partial",
    "body_as_sent": "gateway.pipeline:body_as_sent",
    "narrow": "gateway.passage.judge:Judge.narrow",
    "admit": "gateway.passage.traffic:Traffic.admit",
    "record": "gateway.audit.recorder:Recorder.decision",
    "resolve": "gateway.engine.dialler:Dialler.resolve",
    "check": "gateway.engine.dialler:Dialler.check",
    "fetch": "gateway.credentials.credentials:Credentials.fetch",
    "inject": "gateway.credentials.credentials:Credentials.inject",
    "anonymised": "gateway.pipeline:anonymised",
    "scrubber": "gateway.credentials.credentials:Credentials.scrubber",
    "offer": "gateway.credentials.scrubbing.response:ResponseScrubber.offer",
    "open": "gateway.engine.dialler:Dialler.open",
    "watch": "gateway.engine.http1.server:Http1Client.watch",
    "watch2": "gateway.engine.http2.server:Http2Client.watch",
}
AFTER_SENDING = {
    "relay": "gateway.pipeline:relay",
    "scrub": "gateway.credentials.scrubbing.response:ResponseScrubber.feed",
}
FOR_A_REPEAT = {"replay": "gateway.pipeline:replay"}
FOR_A_RANGE = {"without_range": "gateway.pipeline:without_range"}
FOR_A_SOCKET = {"JudgedSocket": "gateway.passage.messages:JudgedSocket.__init__"}
AT_THE_END = {
    "outcome": "gateway.audit.recorder:Recorder.outcome",
    "observe": "gateway.admin.reporter:Reporter.finished",
}


def sabotage(step, place, switch):
    module, _, path = place.partition(":")
    *owners, name = path.split(".")
    owner = import_module(module)
    for attribute in owners:
        owner = getattr(owner, attribute)
    original = getattr(owner, name)

    def broken(*args, **kwargs):
        if switch.read_text() == step.removesuffix("2"):
            raise KeyError(f"a bug that quotes {os.environ['API_SECRET']}")
        return original(*args, **kwargs)

    setattr(owner, name, broken)


if __name__ == "__main__":
    steps = BEFORE_SENDING | AFTER_SENDING | FOR_A_REPEAT | FOR_A_RANGE | FOR_A_SOCKET | AT_THE_END
    for step, place in steps.items():
        sabotage(step, place, Path(sys.argv[1]))
    del sys.argv[:2]
    runpy.run_path(sys.argv[0], run_name="__main__")
