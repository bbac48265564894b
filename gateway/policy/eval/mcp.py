"""The `mcp` condition."""

from collections.abc import Mapping, Sequence

from gateway.core.formats.mcp import CALL, Message, opens_stream_or_ends_session, read_messages
from gateway.policy.eval.conditions import first_of
from gateway.policy.eval.memoize import Remembered
from gateway.policy.eval.names import Names, recorded
from gateway.policy.eval.views import Readings


@Remembered
def _messages(readings: Readings) -> tuple[Message, ...]:
    return read_messages(readings.request, readings.body)


def _named(messages: Sequence[Message]) -> str:
    if tools := [message.tool for message in messages if message.tool is not None]:
        return f"the tool {first_of(tools)}"
    return f"the method {first_of(message.method or '' for message in messages)}"


class Mcp:
    """Raises ValueError with the cause and the fix."""

    def __init__(self, tools: Sequence[str] | None, methods: Sequence[str] | None) -> None:
        for name in (*(tools or ()), *(methods or ())):
            if not name or name != name.strip() or ", " in name:
                raise ValueError("write several tools or methods as a list, [a, b], and none empty")
        if {"GET", "POST", "DELETE"}.intersection(methods or ()):
            raise ValueError("`methods` under `mcp` are MCP's, such as resources/read, not HTTP's")
        self._methods = Names(methods or ())
        self._tools = Names(
            ["*"] if tools is None and self._methods.strictly(CALL) else tools or ()
        )
        self.wants = "an MCP request that calls no tool"
        if self._tools:
            self.wants += f" but {self._tools.listed}"
        self.wants += ", and is otherwise a handshake, a listing or a notification"
        if self._methods:
            self.wants += f" or {self._methods.listed}"

    def strictly(self, readings: Readings) -> bool:
        request = readings.request
        if readings.methods != {request.method}:
            return False
        messages = _messages(readings)
        if not messages:
            return opens_stream_or_ends_session(request)
        return request.method == "POST" and all(map(self._permits, messages))

    def generously(self, readings: Readings) -> bool:
        if not self._tools and not self._methods:
            return bool(_messages(readings)) or opens_stream_or_ends_session(readings.request)
        return any(map(self._covers, _messages(readings)))

    def cause(self, readings: Readings) -> str | None:
        refused = [each for each in _messages.so_far(readings) or () if not self._permits(each)]
        return f"it asks for {_named(refused)}" if refused else None

    def match(self, readings: Readings) -> str:
        covered = list(filter(self._covers, _messages(readings)))
        return f"an MCP request for {_named(covered)}" if covered else "an MCP request"

    def details(self, readings: Readings) -> Mapping[str, object]:
        messages = _messages.so_far(readings) or ()
        return recorded(
            methods=(message.method for message in messages if message.method),
            tools=(message.tool for message in messages if message.tool),
        )

    def _permits(self, message: Message) -> bool:
        if message.tool is not None:
            return self._tools.strictly(message.tool)
        return message.routine or self._methods.strictly(message.method or "")

    def _covers(self, message: Message) -> bool:
        if message.tool is not None and self._tools:
            return self._tools.generously(message.tool)
        return message.method is not None and self._methods.generously(message.method)
