"""A call on a quantized tensor whose integer representation is the case's input."""

import torch

from tiebreak.backends.arrays import Placed
from tiebreak.backends.trial import Trial
from tiebreak.errors import Unsupported, describe
from tiebreak.observation import Observation

SCALE, ZERO_POINT = 0.25, 3


def quantized(trial: Trial) -> Observation:
    placed = trial.placed["x"]
    try:
        tensor = torch._make_per_tensor_quantized_tensor(placed.array, SCALE, ZERO_POINT)
    except (AttributeError, RuntimeError) as error:
        raise Unsupported(f"torch cannot quantize this input ({describe(error)})") from None
    trial.placed["x"] = Placed(tensor, placed.base)
    trial.call()
    values = trial.returned.get("values")
    if values is not None and not (
        values.is_quantized and (values.q_scale(), values.q_zero_point()) == (SCALE, ZERO_POINT)
    ):
        trial.seen.malformed = "values without the input's scale and zero point"
    return trial.observe()
