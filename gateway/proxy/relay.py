"""Moves bodies both ways. Neither side is read faster than the other one takes."""

import asyncio
from collections.abc import Iterable

from gateway.core.http import fields
from gateway.core.values import End, ResponseHead, ResponsePart
from gateway.credentials.identity import clean_trailers
from gateway.proxy.exchange import Passage
from gateway.proxy.interfaces import Upstream


async def relay(passage: Passage, upstream: Upstream) -> None:
    replaced, passage.upstream = passage.upstream, upstream
    if replaced is not None:
        replaced.close()
    scrubber = passage.scrubber
    upload = None
    if passage.client.has_body:
        upload = asyncio.create_task(_upload(passage, upstream))
    else:
        passage.client.on_half_close(upstream.half_close)
    try:
        while not passage.answered:
            part = await upstream.read()
            passage.note_activity()
            if isinstance(part, ResponseHead) and not part.is_interim:
                passage.timing.upstream_answered = passage.last_active
            if scrubber is None:
                await _deliver(passage, part)
            else:
                for count, piece in enumerate(scrubber.feed(part)):
                    await _deliver(passage, piece)
                    if count > 1:
                        await asyncio.sleep(0)  # One compressed part can be a great many pieces.
            if isinstance(part, ResponseHead) and part.status == 101:
                upload = asyncio.create_task(_upload(passage, upstream))
            elif isinstance(part, ResponseHead) and part.is_interim:
                await asyncio.sleep(0)  # One read can bring thousands.
        if upload is not None and not upload.done():
            await _finish_upload(upload, upstream)
    finally:
        if upload is not None:
            upload.cancel()


async def replay(passage: Passage, parts: Iterable[ResponsePart]) -> None:
    for part in parts:
        await _deliver(passage, part)


async def _deliver(passage: Passage, part: ResponsePart) -> None:
    if isinstance(part, bytes):
        if not part:
            await asyncio.sleep(0)
            return
        if passage.allowance is not None:
            await passage.allowance.spend("download", len(part))
        passage.bytes_down += len(part)
    elif isinstance(part, ResponseHead) and not part.is_interim:
        if passage.allowance is not None and part.has_body:
            await passage.allowance.expect("download", fields.content_length(part.headers) or 0)
        passage.status = part.status
        if part.status == 401 and passage.on_401 is not None:
            passage.on_401()
    passage.waits_on_client += 1
    await passage.client.send(part)
    passage.waits_on_client -= 1
    passage.answered = isinstance(part, End)
    passage.note_activity()


async def _upload(passage: Passage, upstream: Upstream) -> None:
    try:
        while True:
            passage.waits_on_client += 1
            part = await passage.client.read()
            passage.waits_on_client -= 1
            passage.note_activity()
            if isinstance(part, End):
                break
            if passage.allowance is not None:
                await passage.allowance.spend("upload", len(part))
            passage.bytes_up += len(part)
            await upstream.send(part)
        # Trailers come after the decision, so they may not say what headers were judged on.
        trailers = () if passage.approval else clean_trailers(part.trailers)
        await upstream.send(End(trailers, part.abrupt))
        passage.client.on_half_close(upstream.half_close)
    except Exception as error:
        passage.stop(error)


async def _finish_upload(upload: asyncio.Task[None], upstream: Upstream) -> None:
    """An upstream may answer first and read on, and a tunnel may be closed one way only."""
    closed = asyncio.create_task(upstream.wait_closed())
    try:
        await asyncio.wait((upload, closed), return_when=asyncio.FIRST_COMPLETED)
    finally:
        closed.cancel()
