"""Every exception that leaves this package is a StoreError."""


class StoreError(Exception):
    """The store cannot be opened, read or written. The message says why, and what to do."""


class ForeignEvent(StoreError):
    def __init__(self) -> None:
        super().__init__("the audit log holds an event that no gateway wrote.")
