"""The ways a command or a case can end badly. Each message gives the place, the cause and the way out."""


class CtxoptError(Exception):
    exit_code = 2


class InputError(CtxoptError):
    """Bad source, fixture, setting or usage. Stops the command."""


class RefusedOption(InputError):
    """A provider refuses an option of a request, and so every request that has it."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


class AgentFailure(CtxoptError):
    """The agent failed by its own doing: a broken contract, a missing file, a limit. The case scores 0."""

    exit_code = 1


class OutsideError(CtxoptError):
    """A provider, tool server or judge failed, after retries. The case is an error, and has no score."""

    exit_code = 3


class Halt(CtxoptError):
    """No later call can succeed: a refused key, an empty account, a full disk. The same command resumes."""

    exit_code = 3


class CapReached(CtxoptError):
    """The next call would pass --max-calls or --max-usd, and was not sent."""

    exit_code = 3


class RunOutdated(InputError):
    """What a resumed run has stored no longer applies. The message says why; the session starts a new run."""
