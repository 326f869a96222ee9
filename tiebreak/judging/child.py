"""A process that answers requests one at a time, and whose death costs only the one in hand."""

import faulthandler
import os
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any

_LONGEST = 1e6  # Seconds; a wait is counted in milliseconds, in 32 bits.
_GRACE = 10.0  # After which a child that hangs ends itself, in case its parent is gone.


class Died(Exception):
    """The child is gone. The text says how it went."""


class Hung(Died):
    pass


class Child:
    """Runs `python -m module`, which must call `serve`, on the parent's import path."""

    def __init__(self, module: str, environment: Mapping[str, str], keep: Sequence[int]) -> None:
        """`keep` are file descriptors for the child to inherit."""
        self._pipe, theirs = Pipe()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                env={**environment, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                pass_fds=(theirs.fileno(), *keep),
            )
        self.close = weakref.finalize(self, _end, self._process, self._pipe, self._errors)

    def ask(self, request: object, seconds: float) -> Any:
        """The child's answer. Raises Died, after which the child is of no more use."""
        seconds = min(seconds, _LONGEST)
        try:
            self._pipe.send((seconds, request))
            if not self._pipe.poll(seconds):
                raise Hung("the call did not end within the timeout")
            return self._pipe.recv()
        except (EOFError, OSError):
            cause = self._cause()
            self.close()
            raise Died(f"the process died: {cause}") from None
        except BaseException:
            self.close()  # Or its answer would be taken for that to the next request.
            raise

    def _cause(self) -> str:
        try:
            status = self._process.wait(_GRACE)
        except subprocess.TimeoutExpired:
            return "it stopped answering"
        if status < 0:
            return signal.strsignal(-status) or f"signal {-status}"
        self._errors.seek(0)
        last = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        return "; ".join([f"exit status {status}", *(line[:300] for line in last)])


def _end(process: "subprocess.Popen[bytes]", pipe: Connection, errors: IO[bytes]) -> None:
    process.kill()
    process.wait()
    pipe.close()
    errors.close()


def serve(answer: Callable[[Any], object]) -> None:
    """The child's side: answer each request, until the parent goes."""
    pipe = Connection(int(sys.argv[1]))
    os.set_inheritable(pipe.fileno(), False)
    while True:
        try:
            seconds, request = pipe.recv()
        except EOFError:
            return
        faulthandler.dump_traceback_later(seconds + _GRACE, exit=True)
        reply = answer(request)
        faulthandler.cancel_dump_traceback_later()
        pipe.send(reply)
