"""Posts a notice of each pending approval, signed as Standard Webhooks has it."""

import asyncio
import base64
import hmac
import json
import logging
import re
import time
from collections.abc import Sequence

from gateway.core.http_client import HttpClient, HttpError
from gateway.core.logs import event
from gateway.storage.repositories.approvals import StoredApproval

_PAUSES = (1.0, 2.0, 5.0, 15.0, 60.0, 120.0, 300.0)
_MOST_UNSENT = 1024
_LONGEST_QUOTE = 200
_GONE = 410
_ACTIVE = re.compile(r"[^A-Za-z0-9/_%.-]")


class ApprovalWebhook:
    def __init__(
        self, url: str, key: bytes, http: HttpClient, pauses: Sequence[float] = _PAUSES
    ) -> None:
        self._url = url
        self._key = key
        self._http = http.for_service("approval webhook")
        self._pauses = pauses
        self._unsent: set[asyncio.Task[None]] = set()

    def post(self, approval: StoredApproval) -> None:
        """Returns at once."""
        if len(self._unsent) >= _MOST_UNSENT:
            _failed(approval, f"{_MOST_UNSENT} notices are waiting already", final=True)
            return
        task = asyncio.create_task(self._deliver(approval))
        self._unsent.add(task)
        task.add_done_callback(self._unsent.discard)

    def close(self) -> None:
        for task in self._unsent:
            task.cancel()

    async def _deliver(self, approval: StoredApproval) -> None:
        body = json.dumps(notice(approval)).encode()
        for pause in (*self._pauses, None):
            answer = await self._send(f"msg_{approval.id}", body)
            if isinstance(answer, int) and answer // 100 == 2:
                return
            cause = f"it answered {answer}" if isinstance(answer, int) else answer
            if pause is None or answer == _GONE:
                _failed(approval, cause, final=True)
                return
            _failed(approval, cause, final=False)
            await asyncio.sleep(pause)

    async def _send(self, id: str, body: bytes) -> int | str:
        """The status, or why there is none."""
        now = str(int(time.time()))
        signature = hmac.digest(self._key, f"{id}.{now}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            return (await self._http.request("POST", self._url, headers, body)).status
        except HttpError as error:
            return str(error)


def notice(approval: StoredApproval) -> dict[str, object]:
    data = approval.described()
    where = data["url"].partition("://")[2]
    text = (
        f"A sandbox of {_inert(approval.tenant)} asks to send {_inert(data['method'])} "
        f"{_inert(where)} (rule {_inert(data['rule'])}). "
        f"Read it with `gateway approval show {approval.id}`"
    )
    return {"type": "approval.requested", "timestamp": data["created"], "text": text, "data": data}


def _inert(text: str) -> str:
    """As code, and with nothing that a chat tool would make a mention, a link or markup of."""
    spelled = _ACTIVE.sub(_escaped, text[:_LONGEST_QUOTE]).replace(".", "[.]").replace("//", "/%2F")
    return f"`{spelled}{'…' * (len(text) > _LONGEST_QUOTE)}`"


def _escaped(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="replace"))


def _failed(approval: StoredApproval, cause: str, *, final: bool) -> None:
    then = "`gateway approval list` still has it" if final else "it will be tried again"
    detail = f"the approval webhook did not take a notice: {cause}; {then}"
    level = logging.ERROR if final else logging.WARNING
    event(level, "approval_webhook_failed", approval=approval.id, detail=detail)
