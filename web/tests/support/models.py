"""models.py FOLDER MINILM.onnx PIPER.onnx RESNET18.safetensors

Writes NAME.onnx for each of these and for some small models, and NAME.json with inputs and ONNX
Runtime's outputs. It needs no PyTorch.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

Feed = dict[str, np.ndarray]
rng = np.random.default_rng(0)


def noise(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def parse(text: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> model {text}')


def resnet18(weights: Feed) -> onnx.ModelProto:
    model = parse("(float[batch,3,height,width] x) => (float[batch,1000] y) {}")
    graph = model.graph

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        stored = [numpy_helper.from_array(weights[x], x) for x in inputs if x in weights]
        graph.initializer.extend(stored)
        name = "y" if op == "Gemm" else f"value{len(graph.node)}"
        graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def conv(x: str, name: str, norm: str, stride: int) -> str:
        pads = [weights[f"{name}.weight"].shape[-1] // 2] * 4
        x = node("Conv", x, f"{name}.weight", pads=pads, strides=[stride] * 2, dilations=[1, 1])
        parts = ["weight", "bias", "running_mean", "running_var"]
        return node("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = node("Relu", conv("x", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for block in [f"layer{layer}.{place}" for layer in range(1, 5) for place in range(2)]:
        shrinks = f"{block}.downsample.0.weight" in weights
        y = node("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = conv(y, f"{block}.conv2", f"{block}.bn2", 1)
        x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = node("Relu", node("Add", y, x))
    node("Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    return model


def small() -> onnx.ModelProto:
    """Its weights are stored in each way, and its last output's shape depends on the data."""
    model = parse("""(float[rows,24] x) => (float[?,8] y, int64[2,?] positive) {
        a = MatMul(x, raw)
        b = Add(a, bias)
        c = MatMul(b, listed)
        y = Reshape(c, shape)
        is_positive = Greater(y, zero)
        positive = NonZero(is_positive)
    }""")
    arrays = {"raw": noise(24, 16), "bias": noise(16), "shape": np.array([-1, 8])}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in arrays.items())
    model.graph.initializer.append(helper.make_tensor("listed", 1, [16, 8], noise(128).tolist()))
    model.graph.initializer.append(helper.make_tensor("zero", 1, [], [0]))
    return model


def huge(weights: int = 68, size: int = 1 << 24) -> onnx.ModelProto:
    """Adds up the same elements of weights that take 4.25 GiB, in a file that the test makes up."""
    picks = [f"p{n} = Gather(w{n}, at)" for n in range(weights)]
    total = ", ".join(f"p{n}" for n in range(weights))
    model = parse(f"(int64[2] at) => (float[2] y) {{ {' '.join(picks)} y = Sum({total}) }}")
    for n in range(weights):
        weight = model.graph.initializer.add(name=f"w{n}", data_type=1, dims=[size])
        weight.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": "huge", "offset": 4 * size * n, "length": 4 * size}.items():
            weight.external_data.add(key=key, value=str(value))
    return model


def write_answers(path: Path, feed: Feed) -> None:
    session = onnxruntime.InferenceSession(str(path))
    names = [output.name for output in session.get_outputs()]
    sides = {"inputs": feed, "outputs": dict(zip(names, session.run(None, feed), strict=True))}

    def entry(x: np.ndarray) -> dict[str, Any]:
        return {"dtype": x.dtype.name, "shape": x.shape, "data": x.ravel().tolist()}

    text = {side: {name: entry(x) for name, x in all.items()} for side, all in sides.items()}
    path.with_suffix(".json").write_text(json.dumps(text))


if __name__ == "__main__":
    folder, minilm, piper, resnet = map(Path, sys.argv[1:])
    shutil.copy(minilm, folder / "minilm.onnx")
    shutil.copy(piper, folder / "piper.onnx")
    onnx.save(resnet18(load_file(resnet)), folder / "resnet18.onnx")
    onnx.save(small(), folder / "small.onnx")
    (folder / "below").mkdir()
    apart: dict[str, Any] = {
        "save_as_external_data": True,
        "location": "below/apart data",
        "size_threshold": 64,
    }
    onnx.save(small(), folder / "apart.onnx", **apart)
    (folder / "huge.onnx").write_bytes(huge().SerializeToString())
    unknown = parse("(float[2] x) => (float[2] y) { a = Fly(x) y = Swim(a) }")
    onnx.save(unknown, folder / "unknown.onnx")

    ids, phonemes = rng.integers(1, 30000, (1, 64)), rng.integers(1, 120, (1, 12))
    # Both of Piper's noise scales are 0, so the voice is the same on every run.
    scales = np.array([0, 1, 0], np.float32)
    feeds = {
        "minilm": {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0},
        "piper": {"input": phonemes, "input_lengths": np.array([12]), "scales": scales},
        "resnet18": {"x": noise(1, 3, 224, 224)},
        "small": {"x": noise(3, 24)},
        "apart": {"x": noise(5, 24)},
    }
    for name, feed in feeds.items():
        write_answers(folder / f"{name}.onnx", feed)
