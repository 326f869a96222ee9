"""Rules on faults that can leave the values right: stray accesses, shared state and leaks."""

from tiebreak.cases.case import SANITIZED_CALLS
from tiebreak.observation import Overread
from tiebreak.prose import counted
from tiebreak.rules.checks import rule
from tiebreak.rules.evidence import Evidence
from tiebreak.rules.rule import RULES, SHOULD, Rule, Stage, Violation

_MEMORY_MODEL = "the memory models of C++ and CUDA"
_OWN_OPS = "what PyTorch's own ops allow"

OVERREAD, OVERRUN, LEAK = "memory.reads", "memory.writes", "memory.released"
UNINITIALIZED, THREADS, STREAMS = "memory.initialized", "concurrent.threads", "concurrent.streams"
BUSY = "concurrent.busy"

RULES[UNINITIALIZED] = Rule(
    UNINITIALIZED,
    "used memory that it never wrote",
    "A result owes nothing to what newly allocated memory holds.",
    _MEMORY_MODEL,
    Stage.VALUES,
)
RULES[THREADS] = Rule(
    THREADS,
    "went wrong beside a call in another thread",
    "Calls from two threads at once, each on arrays of its own, are both right.",
    _OWN_OPS,
    Stage.VALUES,
)
RULES[STREAMS] = Rule(
    STREAMS,
    "went wrong beside a call on another stream",
    "Calls that overlap on several streams, each on arrays of its own, are all right.",
    _OWN_OPS,
    Stage.VALUES,
)
RULES[BUSY] = Rule(
    BUSY,
    "went wrong on a busy device",
    "A result is right also while unrelated work delays the device's loads and stores.",
    _MEMORY_MODEL,
    Stage.VALUES,
)

# By the tool that reports it: the deed, and the promise that the tool checks.
_SANITIZERS = {
    "asan": ("made an invalid access", "AddressSanitizer reports nothing."),
    "ubsan": ("has undefined behaviour", "UndefinedBehaviorSanitizer reports nothing."),
    "memcheck": ("made an invalid access", "compute-sanitizer's memcheck reports nothing."),
    "racecheck": (
        "has a race in shared memory",
        "compute-sanitizer's racecheck reports nothing. What it calls a warning only warns.",
    ),
    "initcheck": (
        "read device memory that it never wrote",
        "compute-sanitizer's initcheck reports nothing. A read inside CUB or Thrust, which load "
        "values that they ignore, only warns.",
    ),
    "synccheck": ("misused a barrier", "compute-sanitizer's synccheck reports nothing."),
}
SANITIZER_RULES = {tool: f"sanitizer.{tool}" for tool in _SANITIZERS}
RULES.update(
    (id, Rule(id, *_SANITIZERS[tool], _MEMORY_MODEL, Stage.MEMORY))
    for tool, id in SANITIZER_RULES.items()
)

# For each circumstance of a retry: the rule to blame, and how its message begins.
BLAME_FOR_RETRY = {
    "poisoned": (UNINITIALIZED, "it is right if new memory holds zeros, but with other contents"),
    "threads": (THREADS, "it is right alone, but while another thread calls it"),
    "streams": (STREAMS, "it is right alone, but while other streams run it"),
    "busy": (BUSY, "it is right alone, but while other work keeps the memory busy"),
    "side-stream": ("stream.current", "on a side stream"),
}

# A call of these kinds can harm a kernel that it catches, so it is not made if its rules are off.
RULES_OF_CALL = {
    "guard-pages": (OVERREAD,),
    "red-zones": (OVERRUN, UNINITIALIZED),
    "many-times": (LEAK,),
    "concurrent-threads": (THREADS,),
    "concurrent-streams": (STREAMS,),
    "busy-device": (BUSY,),
    **{tool: (SANITIZER_RULES[tool],) for tool in SANITIZED_CALLS["cuda"]},
    "asan": (SANITIZER_RULES["asan"], SANITIZER_RULES["ubsan"]),
}

# A smaller case would show these less surely, or take long to try.
NEVER_SHRUNK = frozenset((THREADS, STREAMS, BUSY, LEAK, *SANITIZER_RULES.values()))


def describe_overread(overread: Overread) -> str:
    side = "after the end" if overread.past_the_end else "before the start"
    return f"touched the guard page {side} of {overread.name}"


@rule(OVERREAD, "read outside its input", _MEMORY_MODEL, Stage.MEMORY)
def reads(evidence: Evidence) -> Violation | None:
    """Nothing before or after an input is read, but for the rest of an aligned vector."""
    overread = evidence.seen.overread
    if overread is None or evidence.values_are_wrong:  # Those have their own rules.
        return None
    return Violation(describe_overread(overread))


@rule(OVERRUN, "wrote outside memory that it allocated", _MEMORY_MODEL, Stage.MEMORY)
def writes(evidence: Evidence) -> Violation | None:
    """Nothing is written around a result or a scratch buffer that the call allocates."""
    overrun = evidence.seen.overrun
    if overrun is None:
        return None
    block = f"a block of {counted(overrun.size, 'byte')}"
    if overrun.offset < 0:
        return Violation(f"wrote before the start of {block}, at byte {overrun.offset:,}")
    return Violation(f"wrote past the end of {block}, at byte {overrun.offset:,}")


@rule(LEAK, "holds more memory after every call", _OWN_OPS, Stage.MEMORY, level=SHOULD)
def released(evidence: Evidence) -> Violation | None:
    """Once its results are dropped, a call holds no more memory than the calls before it did."""
    leak = evidence.seen.leak
    if leak is None:
        return None
    return Violation(
        f"after {leak.calls} calls, memory on the {leak.place} still grew by "
        f"{counted(leak.bytes_a_call, 'byte')} a call"
    )
