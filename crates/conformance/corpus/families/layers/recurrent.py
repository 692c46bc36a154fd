"""Recurrent nets. PyTorch's own layers run them, so the weights are in their order."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ... import tolerance as tol
from ...case import BF16, F16, F32, F64, I64, Args, Operand
from ...data import INF, NAN, Cases, case, error, rand, tangled, tensor, transposed
from ...ops import family_of

NETS: dict[str, Any] = {"lstm": nn.LSTM, "gru": nn.GRU}
INPUTS, HIDDEN, BATCH = 3, 2, 3


def _run(name: str, x: Tensor, lengths: Any, state: Any, weights: Any, args: Args) -> list[Tensor]:
    net = NETS[name](weights[0].shape[-1], weights[1].shape[-1], dtype=weights[0].dtype, **args)
    named = dict(zip(net.state_dict(), weights, strict=True))
    is_first = args["batch_first"]
    given = x if lengths is None else pack_padded_sequence(x, lengths, is_first, False)
    y, last = functional_call(net, named, (given, state))
    if lengths is not None:
        y, _ = pad_packed_sequence(y, is_first, total_length=x.shape[is_first])
    return [y, *last] if name == "lstm" else [y, last]


def _lstm(x: Tensor, lengths: Any, h: Any, c: Any, *weights: Tensor, **args: Any) -> list[Tensor]:
    return _run("lstm", x, lengths, None if h is None else (h, c), weights, args)


def _gru(x: Tensor, lengths: Any, h: Any, *weights: Tensor, **args: Any) -> list[Tensor]:
    return _run("gru", x, lengths, h, weights, args)


op = family_of("layers")
DEFAULTS: Args = {"num_layers": 1, "bias": True, "batch_first": False, "bidirectional": False}
op("lstm", tol.EXP_COMPOSITE, _lstm, **DEFAULTS)
op("gru", tol.EXP_COMPOSITE, _gru, **DEFAULTS)


def _weights(name: str, dtype: torch.dtype = F32, **args: Any) -> list[Tensor]:
    own = NETS[name](INPUTS, HIDDEN, **args).state_dict().values()
    return [rand(weight.shape, dtype, -1, 1, seed) for seed, weight in enumerate(own)]


def cases() -> Cases:
    x = rand([5, BATCH, INPUTS])
    for name, parts, half in (("lstm", 2, F16), ("gru", 1, BF16)):
        none, weights = [None] * (1 + parts), _weights(name)
        yield case(name, "plain", x, *none, *weights, grad=True)

        args: Args = {"num_layers": 2, "bidirectional": True, "batch_first": True}
        state = [rand([4, BATCH, HIDDEN], seed=seed) for seed in range(parts)]
        deep: list[Operand] = [*map(tangled, state), *_weights(name, **args)]
        yield case(
            name, "everything", transposed(x.transpose(0, 1), 0, 1), None, *deep, grad=True, **args
        )

        args = {"bidirectional": True, "bias": False}
        ragged = [tensor([2, 4, 1], I64), *(part[:2] for part in state), *_weights(name, **args)]
        yield case(name, "lengths", x, *ragged, grad=True, **args)

        for dtype in (half, F64):
            yield case(name, "dtype", x.to(dtype), *none, *_weights(name, dtype))
        special = tensor(
            [[[1e30, 0, 1], [1, INF, 2], [0, 1, 2]], [[0, 1, 2], [1, 1, 1], [NAN, 0, 1]]]
        )
        yield case(name, "special", special, *none, *weights)
        yield case(name, "empty", x[:, :0], *none, *weights)
        yield error(name, "shape", "no_steps", x[:0], *none, *weights)
        yield error(name, "shape", "inputs", x[..., :2], *none, *weights)
        yield error(name, "shape", "state", x, None, *state, *weights)
        yield error(name, "dtype", "mixed", x.to(F64), *none, *weights)
        yield error(name, "argument", "too_few_weights", x, *none, *weights, num_layers=2)
