"""Whose connection this is, and whether there is room for it."""

import base64
from binascii import Error as Base64Error

from gateway.core.http import fields
from gateway.core.values import Denial, Headers, Limits, Reason
from gateway.grants.principal import ClientCredentials, Identities, Principal
from gateway.proxy.downstream.auth_throttle import AuthFailureThrottle
from gateway.proxy.downstream.connection import DownstreamConnection
from gateway.proxy.downstream.pre_auth import PreAuthLimiter

_MOST_TURNED_AWAY = 64
"""Connections over the limit that are told so at one time. Any more are reset."""
_MOST_REFUSALS = 16
"""In a row on one connection. The last one closes it."""


class Authenticator:
    """Without `identities`, `default` is everyone's grant. With them, it is that of a stranger."""

    def __init__(self, default: Principal, identities: Identities | None, limits: Limits) -> None:
        self.default = default
        self._identities = identities
        self._most = limits.connections
        self._pre_auth = PreAuthLimiter(limits)
        self._auth_throttle = AuthFailureThrottle()

    def enter(self, visit: DownstreamConnection) -> None:
        if self._identities is None:
            if self.default.connections >= self._most + _MOST_TURNED_AWAY:
                visit.wire.abort()
            elif self.default.connections >= self._most:
                visit.fault = self._full()
        else:
            self._pre_auth.enter(visit.wire, visit.address)
        self.default.connections += 1

    def leave(self, visit: DownstreamConnection) -> None:
        _detach(visit)
        self._pre_auth.leave(visit.wire)

    async def identify(self, visit: DownstreamConnection, headers: Headers) -> None:
        """For a request to the gateway itself, as opposed to one in a tunnel. Raises Denial."""
        if self._identities is None:
            return
        try:
            token = _token(headers)
        except Denial:
            self.refuse(visit)
            raise
        await self.prove(visit, token)

    def may_be_told(self, visit: DownstreamConnection) -> bool:
        """Whether one that `prove` refused has a grant, and room to be told why in a tunnel."""
        authority = visit.authority
        within = authority.connections <= self._most + _MOST_TURNED_AWAY
        return within and authority is not self.default

    async def prove(
        self, visit: DownstreamConnection, token: bytes | None, vercel_target: bytes | None = None
    ) -> None:
        """Give the visit the grant of this token and its client certificate. Raises Denial."""
        if self._identities is None:
            return
        proof = ClientCredentials(visit.address, token, visit.certified_names, vercel_target)
        try:
            await self._auth_throttle.turn(proof)
            if visit.wire.lost and visit.authority is self.default:
                raise Denial(Reason.UNAUTHENTICATED, "the connection ended before it was proved")
            authority = await self._identities.identify(proof)
        except Denial:
            self._auth_throttle.note_wrong(proof)
            self.refuse(visit)
            raise
        self._auth_throttle.note_good(proof)
        self.admit(visit, authority)

    def admit(self, visit: DownstreamConnection, authority: Principal) -> None:
        """The visit has proved this grant. Raises Denial if the grant has no room for it."""
        self._move(visit, authority)
        if authority.connections > self._most:
            raise self._full()

    def refuse(self, visit: DownstreamConnection) -> None:
        """The visit is a stranger's, whatever it proved before."""
        self._move(visit, self.default)
        if self._pre_auth.note_refusal(visit.wire) >= _MOST_REFUSALS:
            visit.shedding = True

    def _move(self, visit: DownstreamConnection, authority: Principal) -> None:
        _detach(visit)
        visit.authority = authority
        authority.connections += 1
        if authority.closers is not None:
            authority.closers.add(visit.wind_down)
        if authority is self.default and self._identities is not None:
            self._pre_auth.enter(visit.wire, visit.address)
        else:
            self._pre_auth.leave(visit.wire)

    def _full(self) -> Denial:
        return Denial(Reason.OVERLOADED, f"{self._most} connections are open; close some")


def _detach(visit: DownstreamConnection) -> None:
    visit.authority.connections -= 1
    if visit.authority.closers:
        visit.authority.closers.discard(visit.wind_down)


def _token(headers: Headers) -> bytes | None:
    """The password of Basic, under any user name."""
    given = fields.values(headers, b"proxy-authorization")
    if not given:
        return None
    scheme, _, encoded = given[0].partition(b" ")
    try:
        _, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
    except Base64Error:
        colon = b""
    if len(given) > 1 or scheme.lower() != b"basic" or not colon:
        detail = "give the grant's token as the proxy password: http://grant:TOKEN@HOST:PORT"
        raise Denial(Reason.UNAUTHENTICATED, detail)
    return password
