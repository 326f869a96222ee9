"""The ways to make a call, one for each value of a case's `call` factor."""

import math
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from tiebreak import dtypes
from tiebreak.backends import concurrent
from tiebreak.backends.backend import Backend
from tiebreak.backends.memory import ways
from tiebreak.backends.trial import Trial
from tiebreak.cases.case import BURSTS, SANITIZED_CALLS, Case
from tiebreak.cases.inputs import Inputs, build, decoy
from tiebreak.dtypes import Array
from tiebreak.errors import NotRun, Unsupported
from tiebreak.observation import Observation

REPEATS = 2

# A burst ends when it has cost so many elements, or taken so many seconds.
_BURST_LIMITS = {"burst": (1e6, 1.0), "long-burst": (4e7, 5.0)}
_ELEMENTS_FOR_A_CALL = 1000
_SPEED_OF_AN_ACCELERATOR = 16
_ODD_RESULTS_KEPT = 8

_TORCH_CALLS = {
    "gradient": "autograd",
    "second-gradient": "autograd",
    "quantized": "quantized",
    "side-stream": "accelerators",
    "graph": "accelerators",
    "other-current": "accelerators",
    "mixed-devices": "accelerators",
}


def plain(trial: Trial) -> Observation:
    trial.call()
    return trial.observe()


def thread(trial: Trial) -> Observation:
    """From a thread that has made no call before.

    That thread also reads the results, as a lazy library may tie them to it.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(plain, trial).result()


def repeat(trial: Trial) -> Observation:
    """After a call on other values in the same memory, and then again among other calls."""
    inputs = trial.inputs
    out_dtypes = {name: dtypes.name_of(out.buffer) for name, out in inputs.outs.items()}
    others = build(decoy(trial.case), out_dtypes)
    trial.refill(others)
    trial.call()
    try:
        return _after_decoy(trial, inputs, others)
    except (MemoryError, NotRun, Unsupported):
        raise
    except Exception as error:
        # The first refill worked, so a call since then has left an error or spoilt the arrays.
        trial.seen.error = trial.seen.error or error
        return trial.seen


def _after_decoy(trial: Trial, inputs: Inputs, others: Inputs) -> Observation:
    trial.refill(inputs)
    seen = plain(trial)
    if seen.error is not None or not seen.results or len(seen.results) < len(trial.returned):
        return seen
    seen.results = trial.results()
    for _ in range(REPEATS):
        for _ in range(2):  # Three calls a round, so that a ring of two or four buffers shows.
            trial.again(others).call()
        if seen.later is None or _same_bytes(seen.later, seen.results):
            seen.later = trial.results()
        again = plain(trial.again(inputs))
        if again.error is not None or again.malformed:
            return again
        seen.repeats.append({name: result.copy() for name, result in again.results.items()})
    return seen


def burst(trial: Trial) -> Observation:
    """Many times on the same arrays. Comparing bytes is far cheaper than judging a call, so only
    the results that differ from all before them are kept for the rules."""
    seen = plain(trial)
    if seen.error is not None or seen.malformed or len(seen.results) < len(trial.returned):
        return seen
    seen.results, again = trial.results(), trial.again(trial.inputs)
    elements, seconds = _BURST_LIMITS[trial.case.call]
    elements *= 1 if trial.arrays.device == "cpu" else _SPEED_OF_AN_ACCELERATOR
    deadline = time.monotonic() + seconds
    for _ in range(int(elements / _cost_in_a_burst(trial.case)) + REPEATS):
        again.call()
        if again.seen.error is not None or again.returned.keys() != trial.returned.keys():
            return again.observe()
        try:
            results = again.results()
        except Exception as error:  # An accelerator reports a kernel's error only now.
            seen.error = error
            break
        if not any(_same_bytes(results, known) for known in (seen.results, *seen.repeats)):
            seen.repeats.append(results)
        if len(seen.repeats) == _ODD_RESULTS_KEPT or time.monotonic() > deadline:
            break
    return seen


def _cost_in_a_burst(case: Case) -> float:
    """Results are copied and compared, which costs more than the kernel's reading of its input."""
    op = case.op
    if not op.accept.streams:
        reading = op.cost / 8
    elif op.accept.bound is not None and op.cost <= 1:
        reading = 1 / 256  # A plain total is read as fast as the cache allows.
    else:
        reading = 1 / 48
    return _ELEMENTS_FOR_A_CALL + math.prod(case.result_shape) + case.size * reading


def _same_bytes(first: dict[str, Array], second: dict[str, Array]) -> bool:
    return all(first[name].tobytes() == second[name].tobytes() for name in first)


_ANY_CONTAINER = {
    "plain": plain,
    "thread": thread,
    "repeat": repeat,
    **dict.fromkeys(BURSTS, burst),
    "guard-pages": ways.guard_pages,
    "red-zones": ways.red_zones,
    "many-times": ways.many_times,
    "concurrent-threads": concurrent.concurrent_threads,
    "concurrent-streams": concurrent.concurrent_streams,
    "busy-device": concurrent.busy_device,
    **dict.fromkeys(SANITIZED_CALLS["cpu"] + SANITIZED_CALLS["cuda"], ways.tightly_allocated),
}


def _way(backend: Backend, call: str) -> Callable[[Trial], Observation]:
    if call not in _TORCH_CALLS:
        return _ANY_CONTAINER[call]
    home = _TORCH_CALLS[call]
    if home == "accelerators" and backend.arrays.device == "cpu":
        raise NotRun("it needs an accelerator, and this run is on the CPU")
    if backend.arrays.name != "torch":
        if home == "accelerators":
            raise NotRun("Tiebreak sets streams and devices through torch arrays only")
        backend.arrays.lacks(
            "autograd that Tiebreak drives" if home == "autograd" else "quantization"
        )
    way: Callable[[Trial], Observation] = getattr(
        import_module(f"tiebreak.backends.{home}"), call.replace("-", "_")
    )
    return way


def observe(backend: Backend, case: Case, inputs: Inputs) -> Observation:
    """Make the case's call. Raises Unsupported or NotRun if it cannot be made."""
    way = _way(backend, case.call)
    with warnings.catch_warnings(action="ignore"):
        seen = way(Trial(backend.arrays, backend.kernels[case.op.name], case, inputs))
    if isinstance(seen.error, NotRun):
        raise seen.error
    if seen.error is not None:
        backend.arrays.usable()  # A lazy device raises an error once more, at its next use.
    return seen
