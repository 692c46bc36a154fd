"""Models that must not load, beside one with external data that must."""

from pathlib import Path

import onnx

ENDS = "(float[2] x) => (float[2] y)"
FUNCTION = '<domain: "own", opset_import: ["": 21, "own": 1]>'


def parse(text: str, opset: int = 21) -> onnx.ModelProto:
    """A graph without its name, then any functions, in ONNX's text format."""
    imports = f'"": {opset}, "com.microsoft": 1, "own": 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> model {text}")


def with_weight(dims: list[int], **external: str) -> onnx.ModelProto:
    model = parse(f"{ENDS} {{ y = Add(x, w) }}")
    weight = model.graph.initializer.add(name="w", dims=dims, data_type=onnx.TensorProto.FLOAT)
    for key, value in external.items():
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key=key, value=value)
    return model


def nested(depth: int) -> bytes:
    """Graphs within graphs, as bytes, since protobuf's own library refuses so many."""

    def field(number: int, content: bytes) -> bytes:
        # A length may be padded to four bytes.
        length = [len(content) >> shift & 127 | (shift < 21) << 7 for shift in (0, 7, 14, 21)]
        return bytes([number << 3 | 2, *length]) + content

    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return field(7, graph)


def doubling(levels: int, leaf: str = "Neg(x)") -> onnx.ModelProto:
    text = f"{ENDS} {{ y = own.F{levels}(x) }} {FUNCTION} F0(x) => (y) {{ y = {leaf} }}"
    for level in range(levels):
        body = f"half = own.F{level}(x) y = own.F{level}(half)"
        text += f" {FUNCTION} F{level + 1}(x) => (y) {{ {body} }}"
    return parse(text)


def write_refused(folder: Path) -> None:
    (folder / "below").mkdir(parents=True)
    for path in [folder / "below/data", folder.parent / "outside"]:
        path.write_bytes(bytes([0, 0, 0, 0, 0, 0, 128, 63, 0, 0, 0, 64]))
    (folder / "link").symlink_to(folder.parent / "outside")
    models = {
        "unsupported": parse("""(float[2] x, int16[2] short) => (float[2] y) {
            a = Fly(x)
            b = com.microsoft.Swim(a)
            c = Relu<speed = 1>(b)
            d = Pad<mode = "sideways">(c, short)
            y = If(d) <then_branch = t () => (float[2] e) { e = Dig(x) },
                else_branch = f () => (float[2] x) {}>
        }"""),
        "future": parse(f"{ENDS} {{ y = Neg(x) }}", 99),
        "cycle": parse(f"{ENDS} {{ a = Add(x, y) y = Neg(a) }}"),
        "recursion": parse(f"{ENDS} {{ y = own.F(x) }} {FUNCTION} F(x) => (y) {{ y = own.F(x) }}"),
        "doubling": doubling(21),
        "doubled_data": doubling(10, f"Constant<value = float[65536] {{{'0, ' * 65535}0}}>()"),
        "huge": with_weight([1 << 40]),
        "overflow": with_weight([1 << 40, 1 << 40]),
        "negative": with_weight([-2]),
        "external": with_weight([2], location="below/data", offset="4"),
        "external_huge": with_weight([1 << 40], location="below/data"),
        "external_parent": with_weight([2], location="../outside"),
        "external_absolute": with_weight([2], location=str(folder.parent / "outside")),
        "external_link": with_weight([2], location="link"),
        "external_folder": with_weight([2], location="below"),
    }
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    (folder / "nested.onnx").write_bytes(nested(2000))
    (folder / "crowded.onnx").write_bytes(bytes([0xCA, 1, 0]) * 2_000_001)
