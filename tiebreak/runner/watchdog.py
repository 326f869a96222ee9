"""Ends a worker whose case overruns. A C thread does it, so a hang cannot stop it by the GIL."""

import faulthandler
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tiebreak.cases.case import Case

SECONDS_AN_ELEMENT = 2e-6

# Arming starts a thread, which costs a tenth of a small case. So small cases share a timer that is
# renewed now and then, and that has slack for the harness's own work between them.
_SMALL = 4096
_RENEWAL, _SLACK = 0.1, 2.0


class Watchdog:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._trace: IO[str] | None = None
        self._renew_at = 0.0

    @contextmanager
    def on_duty(self, trace: Path) -> Iterator[None]:
        """Within this, an overrun or a fatal signal leaves the stack in `trace`."""
        with trace.open("w") as self._trace:
            faulthandler.enable(self._trace)
            try:
                yield
            finally:
                self.rest()
                faulthandler.disable()
                self._trace = None

    @contextmanager
    def watch(self, case: Case) -> Iterator[None]:
        large = case.size > _SMALL or case.call != "plain"
        if self._trace is not None and (large or time.monotonic() > self._renew_at):
            limit = self._timeout + (SECONDS_AN_ELEMENT * case.size if large else _SLACK)
            faulthandler.dump_traceback_later(limit, exit=True, file=self._trace)
            self._renew_at = time.monotonic() + _RENEWAL
        try:
            yield
        finally:
            # After a slow call, too little of the timer may be left for the oracle.
            if large or time.monotonic() > self._renew_at + _RENEWAL:
                self.rest()

    def rest(self) -> None:
        if self._trace is not None:
            faulthandler.cancel_dump_traceback_later()
        self._renew_at = 0.0
