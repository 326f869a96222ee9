"""Keeps a function under `torch.compile` from being judged as the eager code that it stands for.

After eight graphs torch stops compiling a function, and silently runs it eagerly. So that limit is
lifted, and it is left to the judge to bound the time that compiling takes.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from tiebreak.errors import NotRun
from tiebreak.observation import Observation

_NO_LIMIT = 2**30
_SETTINGS = {
    "recompile_limit": _NO_LIMIT,
    "accumulated_recompile_limit": _NO_LIMIT,
    "fail_on_recompile_limit_hit": True,
    "suppress_errors": False,
}


@contextmanager
def always_compiling(seen: Observation) -> Iterator[None]:
    """Raises NotRun for a call that torch would still not compile."""
    if "torch._dynamo" not in sys.modules:  # `torch.compile` imports it.
        yield
        return
    if _take_limits_reached():
        torch.compiler.reset()  # A function that reached one before would stay eager for good.
    dynamo = torch._dynamo
    frames = dynamo.utils.counters["frames"]
    traced, hides_errors = frames["total"], dynamo.config.suppress_errors
    # Patching costs more than a small case does, and no limit is near before the first graph.
    needs_a_patch = traced or hides_errors
    try:
        with dynamo.config.patch(_SETTINGS) if needs_a_patch else nullcontext():
            yield
    except dynamo.exc.FailOnRecompileLimitHit:
        _take_limits_reached()  # This one left no function eager.
        raise NotRun("torch.compile has reached the function's own recompile_limit") from None
    except dynamo.exc.TorchDynamoException:
        if hides_errors:
            raise NotRun("torch.compile fails on it, and would run it eagerly") from None
        raise
    finally:
        if frames["total"] > traced:
            seen.by_library = False  # Tracing calls each op once, on a fake tensor.
    if frames["total"] > traced and not needs_a_patch and _take_limits_reached():
        torch.compiler.reset()
        raise NotRun("torch.compile reached its recompile_limit within the very first call")


def _take_limits_reached() -> int:
    """How often a function has reached its limit since the last time of asking."""
    reasons = torch._dynamo.utils.counters["unimplemented"]
    return sum(reasons.pop(reason) for reason in [*reasons] if "recompile limit" in reason)
