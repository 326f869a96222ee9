"""The faults of device and thread that a CPU can show."""

import threading

import torch

from mutants import mutant


@mutant("sort", "result.device")
def indices_of_an_empty_input_land_on_another_device(call):
    if call.x.numel() == 0 and call.out is None:
        return call.with_indices(lambda indices: indices.to("meta"))


@mutant("soft_rank", "value.accurate")
def launch_from_another_thread_does_nothing(call):
    if call.state.setdefault("owner", threading.current_thread()) != threading.current_thread():
        return call.x.to(call.right().dtype, copy=True)


@mutant("topk", "call.accepts")
def workspace_exists_only_in_the_first_thread(call):
    if not call.state:
        call.state["local"] = threading.local()
        call.state["local"].workspace = torch.empty(64)
    call.state["local"].workspace.zero_()
