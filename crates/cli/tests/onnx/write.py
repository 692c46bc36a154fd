"""write.py FOLDER: writes the models that these tests use.

`nodes` gets the `onnx` package's own tests, and `ours` those of cases.txt with ONNX Runtime's
answers, both as `situ check --onnx` takes them. `mutants` gets changed copies, with no answers.
"""

import os
import random
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from mutants import mutated
from onnx import numpy_helper
from onnx.backend.test.case import node
from refused import parse, write_refused

T = onnx.TensorProto
PLAIN = {
    T.FLOAT,
    T.DOUBLE,
    T.FLOAT16,
    T.BFLOAT16,
    T.BOOL,
    T.INT8,
    T.UINT8,
    T.INT16,
    T.INT32,
    T.UINT32,
    T.INT64,
}
MUTANTS = int(os.environ.get("SITU_TEST_MUTANTS", "1"))
rng = np.random.default_rng(0)


def write(
    folder: Path, model: onnx.ModelProto, inputs: Sequence[Any], outputs: Sequence[Any]
) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for kind, values in [("input", inputs), ("output", outputs)]:
        for index, value in enumerate(values):
            onnx.save_tensor(numpy_helper.from_array(array(value)), data / f"{kind}_{index}.pb")


def array(value: Any) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, T) else np.asarray(value)


def write_test(
    folder: Path, model: onnx.ModelProto, inputs: Sequence[Any], outputs: Sequence[Any]
) -> None:
    write(folder, model, inputs, outputs)
    # A mutant of a loop may rightly never end, and expanded tests add no ops.
    if "_expanded" in folder.name or b"Loop" in model.SerializeToString():
        return
    dice, arrays = random.Random(folder.name), [array(value) for value in inputs]
    for index in range(MUTANTS):
        write(
            folder.parents[1] / f"mutants/{folder.name}_{index}", *mutated(model, arrays, dice), []
        )


def write_nodes(folder: Path) -> None:
    for case in node.collect_testcases(None):
        assert case.model and case.data_sets
        ends = [*case.model.graph.input, *case.model.graph.output]
        is_plain = all(end.type.tensor_type.elem_type in PLAIN for end in ends)
        if is_plain and all(opset.domain in ("", "ai.onnx") for opset in case.model.opset_import):
            write_test(folder / case.name, case.model, *case.data_sets[0])


def noise(info: onnx.ValueInfoProto) -> np.ndarray:
    shape = [dim.dim_value or 3 for dim in info.type.tensor_type.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
    values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 256, shape)
    return values.astype(dtype)


def write_case(folder: Path, model: onnx.ModelProto) -> None:
    for info in [info for info in model.graph.input if info.name.startswith("w_")]:
        model.graph.initializer.append(numpy_helper.from_array(noise(info), info.name))
        model.graph.input.remove(info)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    feed = {info.name: noise(info) for info in model.graph.input}
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    write_test(folder, model, list(feed.values()), outputs)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    root = Path(sys.argv[1])
    for case in Path(__file__).with_name("cases.txt").read_text().split("\n== ")[1:]:
        name, opset, text = case.split(maxsplit=2)
        write_case(root / "ours" / name, parse(text, int(opset)))
    write_refused(root / "refused")
    write_nodes(root / "nodes")
