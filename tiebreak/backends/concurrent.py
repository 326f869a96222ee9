"""Calls that overlap in time, each on arrays of its own, to show what they share."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any

from tiebreak import dtypes
from tiebreak.backends import pauses
from tiebreak.backends.trial import Trial
from tiebreak.cases.inputs import Inputs, build, decoy
from tiebreak.errors import NotRun
from tiebreak.observation import Observation, Retry

# How long to go on with forced pauses, and then with both threads running freely.
_PAUSED_CPU_SECONDS = 0.008
_FREE_CALLS, _FREE_CPU_SECONDS = 2, 0.004
_MOST_RETRIES = 4  # A kernel that is not deterministic differs every time, and may still be right.
_STREAMS, _CALLS_A_STREAM, _GATED_ROUNDS = 4, 3, 2
_CYCLES_A_SECOND = 2e9
_BUSY_ROUNDS, _BUSY_SECONDS = 100, 0.5
_TRAFFIC_SECTORS, _TRAFFIC_CALLS = 2**21, 16


def _decoy_inputs(trial: Trial) -> Inputs:
    out_dtypes = {name: dtypes.name_of(out.buffer) for name, out in trial.inputs.outs.items()}
    return build(decoy(trial.case), out_dtypes)


def _unwatched(trial: Trial, inputs: Inputs) -> Trial:
    again = trial.again(inputs)
    again.fresh_byte = None
    return again


def _alone(trial: Trial) -> Observation:
    trial.call()
    seen = trial.observe()
    seen.results = {name: result.copy() for name, result in seen.results.items()}
    return seen


def _keep_if_different(seen: Observation, circumstance: str, trial: Trial) -> None:
    error = trial.seen.error
    results = {} if error is not None else trial.results()
    is_same = results.keys() == seen.results.keys() and all(
        result.tobytes() == seen.results[name].tobytes() for name, result in results.items()
    )
    if not is_same and len(seen.retries) < _MOST_RETRIES:
        seen.retries.append(Retry(circumstance, results, error))


@cache
def _streams(device: str) -> list[Any]:
    """The same for all cases, as torch keeps memory apart for each stream."""
    import torch

    return [torch.cuda.Stream(device) for _ in range(_STREAMS)]


def _call_behind_a_gate(trials: Sequence[Trial], seconds: float) -> float:
    """Queue the calls on the streams in turn, where all wait for one sleep and so start together.

    It returns how long the queueing took, which is how long the sleep should be.
    """
    import torch

    device = trials[0].arrays.device
    streams = _streams(device)
    torch.cuda.synchronize(device)
    with torch.cuda.device(device):
        with torch.cuda.stream(streams[0]):
            torch.cuda._sleep(int(_CYCLES_A_SECOND * seconds))
        gate, start = streams[0].record_event(), time.perf_counter()
        for stream in streams[1:]:
            stream.wait_event(gate)
        for number, trial in enumerate(trials):
            with torch.cuda.stream(streams[number % _STREAMS]):
                trial.call()
    queueing = time.perf_counter() - start
    torch.cuda.synchronize(device)
    return queueing


def _call_alone_on_a_side_stream(trial: Trial, seen: Observation) -> None:
    """A kernel that ignores the current stream is wrong without company, and is blamed for that."""
    for seconds in (0, 0.002):  # A stream's first allocations can synchronize.
        alone = _unwatched(trial, trial.inputs)
        _call_behind_a_gate([alone], seconds)
        _keep_if_different(seen, "side-stream", alone)
    del seen.retries[1:]


def _require_streams(trial: Trial) -> None:
    if not trial.arrays.is_torch_on_cuda:
        is_cpu = trial.arrays.device == "cpu"
        on_cpu = "it needs an accelerator, and this run is on the CPU"
        raise NotRun(on_cpu if is_cpu else "Tiebreak overlaps streams through torch on CUDA only")


def concurrent_streams(trial: Trial) -> Observation:
    """From one thread on several streams, half of them with other values."""
    _require_streams(trial)
    seen = _alone(trial)
    if seen.error is not None or not seen.results:
        return seen
    _call_alone_on_a_side_stream(trial, seen)
    both, seconds = (trial.inputs, _decoy_inputs(trial)), 0.0
    for _ in range(1 + _GATED_ROUNDS):
        trials = [_unwatched(trial, both[n % 2]) for n in range(_STREAMS * _CALLS_A_STREAM)]
        seconds = min(0.001 + 2 * _call_behind_a_gate(trials, seconds), 0.05)
        for own in trials[::2]:
            _keep_if_different(seen, "streams", own)
    return seen


def _traffic(device: str) -> Callable[[], None]:
    """Gives a function that queues about a millisecond of loads and stores on a side stream.

    It copies one word of each 32-byte sector. That delayed other stores most, of the kinds of
    traffic that were tried on an H200.
    """
    import torch

    source, target = torch.empty(2, _TRAFFIC_SECTORS, 8, dtype=torch.int32, device=device)[..., 0]

    def queue() -> None:
        with torch.cuda.stream(_streams(device)[0]):
            for _ in range(_TRAFFIC_CALLS):
                target.copy_(source)

    return queue


def busy_device(trial: Trial) -> Observation:
    """Beside heavy traffic, under which one block's store may land after its signal to another.

    Each call follows one on other values, so that what is read too early is wrong.
    """
    _require_streams(trial)
    import torch

    seen = _alone(trial)
    if seen.error is not None or not seen.results:
        return seen
    device, deadline = trial.arrays.device, time.monotonic() + _BUSY_SECONDS
    own, rival = _unwatched(trial, trial.inputs), _unwatched(trial, _decoy_inputs(trial))
    queue_traffic = _traffic(device)
    try:
        for _ in range(_BUSY_ROUNDS):
            torch.cuda.synchronize(device)
            queue_traffic()
            rival.call()
            own.call()
            _keep_if_different(seen, "busy", own)
            if len(seen.retries) == _MOST_RETRIES or time.monotonic() > deadline:
                break
    finally:
        torch.cuda.synchronize(device)  # The traffic's memory is about to be freed.
    return seen


def _caller(trial: Trial, stream_number: int) -> Callable[[], None]:
    """On CUDA each thread has a stream of its own, as a workspace for each stream is legal."""
    if not trial.arrays.is_torch_on_cuda:
        return trial.call
    import torch

    device = trial.arrays.device
    torch.cuda.synchronize(device)

    def call() -> None:
        with torch.cuda.stream(_streams(device)[stream_number]):
            trial.call()
        torch.cuda.synchronize(device)

    return call


def concurrent_threads(trial: Trial) -> Observation:
    """With a second thread calling on other values: between its steps, and then all the time."""
    arrays = trial.arrays
    is_thread_safe = arrays.name in ("numpy", "jax", "cupy") or arrays.is_torch_on_cuda
    if not is_thread_safe and (arrays.name, arrays.device) != ("torch", "cpu"):
        raise NotRun("Tiebreak does not know these arrays to be safe in two threads at once")
    seen = _alone(trial)
    if seen.error is not None or seen.overrun is not None or not seen.results:
        return seen
    if arrays.is_torch_on_cuda:
        _call_alone_on_a_side_stream(trial, seen)
    own, rival = _unwatched(trial, trial.inputs), _unwatched(trial, _decoy_inputs(trial))
    # Watching changes torch.compile's settings and restores them, which two threads must not do.
    rival.kernel = replace(rival.kernel, watched=False)
    call_own, call_rival = _caller(own, 0), _caller(rival, 1)

    def call_for(least_calls: int, cpu_seconds: float) -> None:
        end = time.process_time() + cpu_seconds
        for calls in itertools.count(1):
            call_own()
            _keep_if_different(seen, "threads", own)
            is_enough = calls >= least_calls and time.process_time() > end
            if is_enough or len(seen.retries) == _MOST_RETRIES:
                return

    start = time.thread_time()
    call_own()
    seconds, done = time.thread_time() - start, threading.Event()
    with ThreadPoolExecutor(1) as pool:
        with pauses.in_python(pool, call_rival, seconds):
            call_for(1, 0)
        if arrays.uses_the_heap:  # Elsewhere a call only queues its work.
            with pauses.in_compiled_code(pool, call_rival, seconds):
                call_for(1, _PAUSED_CPU_SECONDS)
        disturbing = pool.submit(_call_until, done, call_rival)
        try:
            call_for(_FREE_CALLS, _FREE_CPU_SECONDS)
        finally:
            done.set()
    disturbing.result()
    return seen


def _call_until(done: threading.Event, call: Callable[[], None]) -> None:
    while not done.is_set():
        call()
