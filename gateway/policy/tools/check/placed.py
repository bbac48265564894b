"""A rule or credential as the warnings see it: its name, what it says, and where."""

from dataclasses import dataclass

from gateway.policy.load.included_files import Origin
from gateway.policy.tools.check.findings import Code, Finding


@dataclass(frozen=True, slots=True)
class Placed[S]:
    name: str
    origin: Origin[S]

    @property
    def spec(self) -> S:
        return self.origin.spec

    @property
    def file(self) -> str:
        return self.origin.part.file.document.file

    @property
    def is_preset(self) -> bool:
        return self.origin.preset is not None

    def finding(self, code: Code, message: str, *steps: str | int, at_key: bool = False) -> Finding:
        part = self.origin.part
        problem = part.file.document.problem(
            (*self.origin.location, *steps), message, at_key=at_key
        )
        return Finding(part.traced(problem), code)
