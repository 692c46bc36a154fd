"""Changes a test in ways that a changed byte seldom does: extreme numbers, and other shapes."""

import random

import numpy as np
import onnx

NUMBERS = [0, 1, -1, 2, 5, -7, 2**31 - 1, 2**31, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 1e-30, 1e30, np.inf, np.nan]


def mutated(
    original: onnx.ModelProto, inputs: list[np.ndarray], dice: random.Random
) -> tuple[onnx.ModelProto, list[np.ndarray]]:
    model, inputs = onnx.ModelProto.FromString(original.SerializeToString()), list(inputs)
    for info in model.graph.input:
        info.type.tensor_type.ClearField("shape")
    for _ in range(dice.randint(1, 2)):
        node = dice.choice(model.graph.node)
        if inputs and dice.random() < 0.6:
            index = dice.randrange(len(inputs))
            inputs[index] = mutated_input(inputs[index], dice)
        elif node.attribute and dice.random() < 0.9:
            attribute = dice.choice(node.attribute)
            attribute.i, attribute.f = dice.choice(NUMBERS), dice.choice(FLOATS)
            if attribute.ints:
                attribute.ints[dice.randrange(len(attribute.ints))] = dice.choice(NUMBERS)
        elif node.input:
            node.input[dice.randrange(len(node.input))] = ""
    return model, inputs


def mutated_input(x: np.ndarray, dice: random.Random) -> np.ndarray:
    if x.size and dice.random() < 0.5:
        x = x.copy()
        values = np.array(FLOATS if x.dtype.kind == "f" else NUMBERS).astype(x.dtype)
        x.flat[dice.randrange(x.size)] = values[dice.randrange(len(values))]
        return x
    shape, axis = list(x.shape), dice.randint(0, x.ndim)
    shape[axis : axis + dice.randint(0, 1)] = dice.choice([[], [0], [1], [3]])
    return np.resize(x, shape)
