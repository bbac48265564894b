class SandboxError(Exception):
    """The command cannot be confined, and so is not run. The message says what to do."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
