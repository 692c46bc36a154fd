"""ONNX Runtime's side of the benchmark: `minilm`, on the CPU.

The graph is made from the seeded weights. It has the fused operators that ONNX Runtime's
transformer optimizer leaves in an export of BERT, and the session optimizes it further.
"""

from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from pytorch import THREADS, Job, serve, token_ids, weight

WIDTH = 384
FUSED = "com.microsoft"


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(values), name))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output. An input is a name or a constant."""
        output = f"value{len(self.nodes)}"
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        # This one must also give an index into the mask, which nothing reads.
        unused = [f"{output}_index"] if kind == "EmbedLayerNormalization" else []
        self.nodes.append(helper.make_node(kind, names, [output, *unused], **attributes))
        return output


def dense(name: str, inputs: int, outputs: int) -> tuple[Any, Any]:
    return weight(f"{name}.weight", outputs, inputs).T, weight(f"{name}.bias", outputs)


def norm(name: str) -> list[Any]:
    return [weight(f"{name}.LayerNorm.{part}", WIDTH) for part in ("weight", "bias")]


def layer(graph: Graph, x: str, name: str) -> str:
    def add_and_norm(y: str, skipped: str, name: str, inputs: int) -> str:
        matrix, bias = dense(f"{name}.dense", inputs, WIDTH)
        operands = [graph.op("MatMul", y, matrix), skipped, *norm(name), bias]
        return graph.op("SkipLayerNormalization", *operands, epsilon=1e-12, domain=FUSED)

    parts = [dense(f"{name}.attention.self.{p}", WIDTH, WIDTH) for p in ("query", "key", "value")]
    matrix, bias = (np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True))
    y = graph.op("Attention", x, matrix, bias, "mask", num_heads=12, domain=FUSED)
    x = add_and_norm(y, x, f"{name}.attention.output", WIDTH)
    matrix, bias = dense(f"{name}.intermediate.dense", WIDTH, 4 * WIDTH)
    y = graph.op("BiasGelu", graph.op("MatMul", x, matrix), bias, domain=FUSED)
    return add_and_norm(y, x, f"{name}.output", 4 * WIDTH)


def minilm() -> bytes:
    graph = Graph()
    sizes = {"word": 30522, "position": 512, "token_type": 2}
    tables = [weight(f"embeddings.{n}_embeddings.weight", rows, WIDTH) for n, rows in sizes.items()]
    operands = ["ids", "types", *tables, *norm("embeddings")]
    x = graph.op("EmbedLayerNormalization", *operands, epsilon=1e-12, domain=FUSED)
    for index in range(6):
        x = layer(graph, x, f"encoder.layer.{index}")
    x = graph.op("LpNormalization", graph.op("ReduceMean", x, axes=[1], keepdims=0))

    describe = helper.make_tensor_value_info
    inputs = [describe(n, TensorProto.INT32, ["batch", 128]) for n in ("ids", "types", "mask")]
    outputs = [describe(x, TensorProto.FLOAT, ["batch", WIDTH])]
    whole = helper.make_graph(graph.nodes, "minilm", inputs, outputs, graph.constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
    return helper.make_model(whole, opset_imports=versions, ir_version=8).SerializeToString()


def prepare(_twin: str, _dtype: str, copies: str) -> Job:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = THREADS
    # Its threads spin during a run, but would otherwise go on into the next engine's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(minilm(), options, ["CPUExecutionProvider"])
    ids = np.array(token_ids(1024) * int(copies), np.int32).reshape(-1, 128)
    inputs = {"ids": ids, "types": np.zeros_like(ids), "mask": np.ones_like(ids)}
    return lambda: session.run(None, inputs)[0]


if __name__ == "__main__":
    serve("onnx", f"ONNX Runtime {onnxruntime.__version__}", ["f32", "minilm"], prepare)
