"""NumPy's and safetensors' side of the file tests: `python peer.py write|read FOLDER`."""

import json
import pickle
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import deserialize
from safetensors.numpy import load_file, save_file

Arrays = dict[str, Any]

DTYPES = {"bool": "?", "u8": "u1", "i8": "i1", "i32": "i4", "u32": "u4", "i64": "i8"}
DTYPES |= {"f16": "f2", "f32": "f4", "f64": "f8"}


def sample(code: str) -> Any:
    values = np.array([[0, 1, -2], [3, -4, 100]])
    return (abs(values) if "u" in code else values).astype(code)


def samples() -> Arrays:
    """What `samples` in mod.rs makes."""
    arrays = {name: sample(code) for name, code in DTYPES.items()}
    arrays["scalar"] = np.array(2.5, "f4")
    arrays["empty"] = np.zeros((2, 0, 3), "f4")
    arrays["layer/größe.0"] = np.array([7], "i4")
    return arrays


def write(folder: Path) -> None:
    arrays = samples()
    save_file(arrays, folder / "all.safetensors", metadata={"format": "np"})
    np.savez(folder / "all.npz", **arrays)
    np.savez_compressed(folder / "compressed.npz", **arrays)
    foreign = {name: a.astype(a.dtype.newbyteorder(">"), order="F") for name, a in arrays.items()}
    np.savez(folder / "foreign.npz", **foreign)

    weight_map = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(arrays)}
    for shard in set(weight_map.values()):
        save_file(
            {name: a for name, a in arrays.items() if weight_map[name] == shard}, folder / shard
        )
    (folder / "index.json").write_text(json.dumps({"weight_map": weight_map}), "utf-8-sig")

    wide: Arrays = {"i16": sample("i2") * 300, "u16": sample("u2") * 600, "u64": sample("u8") << 56}
    save_file(wide, folder / "wide.safetensors")
    np.savez(folder / "wide.npz", **wide | {"i16": wide["i16"].astype(">i2")})

    z = sample("c8") + 0.5j
    save_file({"c64": z}, folder / "complex.safetensors")
    np.savez(folder / "complex.npz", c64=z.astype(">c8", order="F"), c128=z.astype("c16"))

    cube = np.arange(24, dtype="f4").reshape(2, 3, 4)
    np.save(folder / "fortran.npy", np.asfortranarray(cube))
    for version in (1, 2, 3):
        with open(folder / f"version{version}.npy", "wb") as file:
            np.lib.format.write_array(file, cube, (version, 0))

    np.save(folder / "huge_u64.npy", np.array([1 << 63], "u8"))
    np.save(folder / "objects.npy", np.array([{}, None]))
    np.save(folder / "text.npy", np.array(["a"]))
    np.save(folder / "records.npy", np.zeros(2, [("a", "f4"), ("b", "i4")]))
    (folder / "old.pt").write_bytes(pickle.dumps({"weight": [1.0]}, protocol=2))
    for name, member in (("new.pt", "archive/data.pkl"), ("other.zip", "notes.txt")):
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr(member, pickle.dumps({}))


def read(folder: Path) -> None:
    want = samples()
    singles = {name: np.load(folder / f"{name.replace('/', '_')}.npy") for name in want}
    for got in (load_file(folder / "all.safetensors"), dict(np.load(folder / "all.npz")), singles):
        assert got.keys() == want.keys(), got.keys()
        for name, array in want.items():
            np.testing.assert_array_equal(got[name], array, name, strict=True)

    [(_, brain)] = deserialize((folder / "bf16.safetensors").read_bytes())
    assert (brain["dtype"], brain["shape"]) == ("BF16", [2, 3])
    assert brain["data"] == (sample("f4").view("u4") >> 16).astype("<u2").tobytes()


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](Path(sys.argv[2]))
