"""Calls on an accelerator's other streams and devices, through torch."""

from typing import Any

import torch

from tiebreak.backends.arrays import Placed
from tiebreak.backends.torch_arrays import TorchArrays
from tiebreak.backends.trial import RAISED, Trial
from tiebreak.errors import NotRun
from tiebreak.observation import Observation

_SLEEP_CYCLES = 20_000_000  # About 10 ms, far longer than the host takes to launch an op.


def _module(trial: Trial, *needs: str) -> Any:
    kind = torch.device(trial.arrays.device).type
    module = getattr(torch, kind, None)
    for name in needs:
        if not hasattr(module, name):
            raise NotRun(f"torch.{kind} has no {name}")
    return module


def _hide_input(trial: Trial) -> torch.Tensor:
    """Zero x's buffer, and return what it held."""
    base = trial.placed["x"].base
    contents: torch.Tensor = base.clone()
    base.view(torch.uint8).zero_()
    return contents


def side_stream(trial: Trial) -> Observation:
    """Behind a sleep and the copy that fills the input: another stream would read stale data."""
    module = _module(trial, "Stream", "_sleep")
    with module.device(trial.arrays.device):
        stream = module.Stream()
        module.synchronize()
        with module.stream(stream):
            trial.again(trial.inputs).call()  # A stream's first allocation can synchronize.
            contents = _hide_input(trial)
            module.synchronize()
            module._sleep(_SLEEP_CYCLES)
            trial.placed["x"].base.copy_(contents)
            trial.call()
        module.synchronize()
    return trial.observe()


def graph(trial: Trial) -> Observation:
    """Captured on zeros, and replayed on the real input."""
    module = _module(trial, "CUDAGraph")
    with module.device(trial.arrays.device):
        trial.again(trial.inputs).call()
        contents = _hide_input(trial)
        captured = module.CUDAGraph()
        try:
            with module.graph(captured):
                trial.call()
            trial.placed["x"].base.copy_(contents)
            captured.replay()
        except RAISED as error:
            trial.seen.error = trial.seen.error or error
    return trial.observe()


def _on_device(trial: Trial) -> tuple[Any, Trial, int]:
    """The trial on the case's own device, and the ordinal of another."""
    module = _module(trial, "device_count", "current_device")
    ordinal = trial.case.device or 0
    if module.device_count() < max(ordinal + 1, 2):
        raise NotRun("it needs a second device")
    arrays = TorchArrays(f"{torch.device(trial.arrays.device).type}:{ordinal}")
    return module, Trial(arrays, trial.kernel, trial.case, trial.inputs), int(ordinal == 0)


def other_current(trial: Trial) -> Observation:
    """With the input on one device and another one current."""
    module, trial, other = _on_device(trial)
    with module.device(other):
        trial.call()
        trial.seen.current_devices = other, module.current_device()
    return trial.observe()


def mixed_devices(trial: Trial) -> Observation:
    """With the last out, or else x alone among the inputs, on another device."""
    _, trial, other = _on_device(trial)
    placed, name = (trial.outs, [*trial.outs][-1]) if trial.outs else (trial.placed, "x")
    base = placed[name].base.to(torch.device(placed[name].base.device.type, other))
    stored = (trial.inputs.outs if trial.outs else trial.inputs.arrays)[name]
    placed[name] = Placed(trial.arrays.view(base, stored.view), base)
    trial.call()
    return trial.observe()
