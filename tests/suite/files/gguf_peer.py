"""Writes GGUF files with the gguf package, and what they must give.

python gguf_peer.py gguf-weights|gguf-files FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFEndian, GGUFWriter, quants

BLOCKS = "Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4"
random = np.random.default_rng(7)


def finish(writer: GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_rows(
    kind: GGMLQuantizationType, rows: int, columns: int, peaks: tuple[float, float]
) -> np.ndarray:
    """Blocks of random bits, of those whose largest weight is within `peaks`."""
    length, size = GGML_QUANT_SIZES[kind]
    count = rows * columns // length
    blocks = random.integers(0, 256, (count * 100, size), dtype=np.uint8)
    with np.errstate(all="ignore"):
        peak = np.abs(quants.dequantize(blocks, kind)).max(axis=1)
    return blocks[(peak > peaks[0]) & (peak < peaks[1])][:count].reshape(rows, -1)


def weights(folder: Path) -> None:
    writer = GGUFWriter(folder / "weights.gguf", "none")

    def add(name: str, data: np.ndarray, kind: GGMLQuantizationType) -> None:
        writer.add_tensor(name, data, raw_dtype=kind)
        writer.add_tensor(f"{name}.values", quants.dequantize(data, kind))

    for name in [*BLOCKS.split(), "F16", "BF16", "F32"]:
        kind = GGMLQuantizationType[name]
        length = GGML_QUANT_SIZES[kind][0]
        odd = {1: 75, 32: 96, 256: 256}[length]
        add(name, random_rows(kind, 69, 768, (0.05, 4)), kind)
        add(f"{name}.odd", random_rows(kind, 5, odd, (0.05, 4)), kind)
        add(f"{name}.wild", random_rows(kind, 17, 512, (1e-30, 1e30)), kind)

    source = random.standard_normal((21, 96), dtype=np.float32)
    source[3, :32] = 0
    # Halves, and peaks of both signs.
    source[4, :32] = np.arange(32) - 15.5
    source[4, 0] = 127
    source[5, :2] = [-9, 9]
    writer.add_tensor("source", source)
    for name in ["Q8_0", "Q4_0", "F16", "BF16"]:
        kind = GGMLQuantizationType[name]
        add(f"source.{name}", quants.quantize(source, kind), kind)
    finish(writer)


def small(writer: GGUFWriter) -> GGUFWriter:
    writer.add_uint8("u8", 200)
    writer.add_int16("i16", -300)
    writer.add_uint64("u64", 1 << 40)
    writer.add_float32("f32", 0.25)
    writer.add_bool("bool", True)
    writer.add_string("text", "größe")
    writer.add_array("words", ["a", "", "東京"])
    writer.add_array("nested", [[1, 2], [3]])
    for name in ["i1", "i4", "i8", "f2", "f4", "f8"]:
        writer.add_tensor(name, np.array([[0, 1, -2], [3, -4, 100]], name))
    steps = np.arange(64, dtype="f4").reshape(2, 1, 32) % 16 - 8
    kind = GGMLQuantizationType.Q4_0
    writer.add_tensor("steps", quants.quantize(steps, kind), raw_dtype=kind)
    return writer


def files(folder: Path) -> None:
    finish(small(GGUFWriter(folder / "small.gguf", "none")))
    finish(small(GGUFWriter(folder / "split.gguf", "none", split_max_tensors=3)))
    finish(small(GGUFWriter(folder / "big_endian.gguf", "none", endianess=GGUFEndian.BIG)))
    writer = GGUFWriter(folder / "aligned.gguf", "none")
    writer.add_custom_alignment(256)
    finish(small(writer))
    writer = small(GGUFWriter(folder / "rare.gguf", "none"))
    writer.add_tensor("rare", np.zeros((1, 66), "u1"), raw_dtype=GGMLQuantizationType.IQ2_XXS)
    finish(writer)


if __name__ == "__main__":
    {"gguf-weights": weights, "gguf-files": files}[sys.argv[1]](Path(sys.argv[2]))
