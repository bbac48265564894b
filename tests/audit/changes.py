from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gateway.audit.write.changes import Changes


class Noted(Changes):
    """Also tells `record` of each event that has been committed."""

    def __init__(self, database, record=lambda *_, **__: None):
        super().__init__(database, Ed25519PrivateKey.generate)
        self.record = record

    async def commit(self, work):
        result, events = await super().commit(lambda db, events: (work(db, events), events))
        for each in events:
            about = {"tenant": each.tenant, "grant": each.grant, **each.fields}
            self.record(each.name, actor=each.actor, **about)
        return result
