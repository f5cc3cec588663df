"""Recurrent layers and their cells against PyTorch's: state keys, outputs, states and all gradients."""

from typing import Any

import numpy as np
import torch
from harness import Case, Context, torch_case
from torch import Tensor, nn

from suites._ops_draw import Draw


def draw_case(rng: np.random.Generator) -> Case:
    draw = Draw(rng)
    kind, is_cell = draw.pick(["LSTM", "LSTM", "GRU", "RNN"]), draw.chance(0.2)
    features, hidden, steps, batch = (
        draw.integer(1, 3),
        draw.pick([1, 2, 3, 17]),
        draw.integer(1, 5),
        draw.integer(1, 3),
    )
    options: dict[str, Any] = {"bias": draw.chance(0.8)}
    if kind == "RNN":
        options["nonlinearity"] = draw.pick(["tanh", "relu"])
    if not is_cell:
        options |= {"num_layers": draw.integer(1, 3), "batch_first": draw.chance(), "bidirectional": draw.chance()}
    layer = getattr(nn, kind + "Cell" * is_cell)(features, hidden, **options)
    keys = list(layer.state_dict())
    leading = [batch] if is_cell else [batch, steps] if layer.batch_first else [steps, batch]
    state_shape = [batch, hidden] if is_cell else [layer.num_layers * (1 + layer.bidirectional), batch, hidden]
    has_state, has_lengths = draw.chance(), not is_cell and draw.chance()
    inputs = [draw.normal([*leading, features]), draw.normal(state_shape), draw.normal(state_shape)]
    inputs += [draw.indices(steps, [batch]) + 1, *(draw.normal(x.shape, hidden**-0.5) for x in layer.parameters())]

    def apply(x: Any, h: Tensor, c: Tensor, lengths: Tensor, *weights: Tensor) -> Tensor:
        if has_lengths:
            x = nn.utils.rnn.pack_padded_sequence(x, lengths, layer.batch_first, enforce_sorted=False)
        state = ((h, c) if kind == "LSTM" else h) if has_state else None
        result = torch.func.functional_call(layer, dict(zip(keys, weights, strict=True)), (x, state))
        output, last = (h[:0].detach(), result) if is_cell else result
        if has_lengths:
            output = nn.utils.rnn.pad_packed_sequence(output, layer.batch_first, total_length=steps)[0]
        return torch.cat([part.flatten() for part in [output, *(last if kind == "LSTM" else [last])]])

    described = options | {
        "kind": kind,
        "is_cell": is_cell,
        "keys": keys,
        "has_state": has_state,
        "has_lengths": has_lengths,
    }
    tolerance = 1e-4 if draw.dtype == np.float32 else 1e-9
    return torch_case(rng, "nn.recurrent", described, inputs, apply, rtol=tolerance, atol=tolerance)


def run(context: Context) -> None:
    context.compare("recurrent", (draw_case(context.rng) for _ in range(context.count // 4)), sample_bytes=150_000)
