"""Poses hard problems, and holds Situ's residuals against those of LAPACK and pocketfft.

lapack.py pose FOLDER     writes problems.npz, whose keys are OP/LABEL
lapack.py judge FOLDER    reads answers.npz, whose keys are OP/LABEL/RESULT
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg as la

Array = Any
MOST_TIMES = 10
#: Primes, so that no block fits. The largest takes two blocks of reflections.
SQUARES = {"f32": (7, 67, 131), "f64": (5, 67), "c64": (37,)}
OBLONGS = ((151, 37), (37, 151))
LENGTHS = (61, 1009, 4096, 15015, 65537)
DTYPES = {"f32": np.float32, "f64": np.float64, "c64": np.complex64}
rng = np.random.default_rng(0)


def noise(dtype: str, *shape: int) -> Array:
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype == "c64" else 0)


def matrices(dtype: str, rows: int, cols: int) -> Iterator[tuple[str, Array, Array]]:
    """Each kind of matrix, and a Hermitian one with the same singular values."""
    side = min(rows, cols)
    u, v = (la.qr(noise(dtype, n, side), mode="economic")[0] for n in (rows, cols))
    spectra = {
        "plain": rng.uniform(0.1, 1, side),
        "ill": np.logspace(0, -13 if dtype == "f64" else -5.5, side),
        "deficient": np.arange(side) < side // 2,
    }
    for kind, s in spectra.items():
        yield kind, u * s @ v.conj().T, v * s @ v.conj().T


def problems() -> Iterator[tuple[str, str, Array]]:
    for dtype, sides in SQUARES.items():
        for rows, cols in [(n, n) for n in sides] + list(OBLONGS):
            for kind, a, hermitian in matrices(dtype, rows, cols):
                ops = dict.fromkeys(("lu", "qr", "svd", "lstsq"), a)
                if rows == cols:
                    ops |= {"eigh": hermitian} | ({"eig": a} if rows < 100 else {})
                    ops |= (
                        {} if kind == "deficient" else {"solve": a, "inv": a, "cholesky": hermitian}
                    )
                for op, matrix in ops.items():
                    yield f"{op}/{kind}_{rows}x{cols}", dtype, matrix
    for n in (6, 13):
        yield f"solve/hilbert_{n}", "f64", la.hilbert(n)
    for dtype in ("f32", "f64"):
        for n in LENGTHS:
            yield from ((f"{op}/{n}", dtype, noise(dtype, n)) for op in ("fft", "rfft", "irfft"))


def size(x: Array) -> float:
    return float(np.sqrt((abs(x) ** 2).sum()))


def off(got: Array, want: Array) -> float:
    return size(got - want) / size(want)


def skew(q: Array) -> float:
    """How far the columns are from orthonormal."""
    return off(q.conj().T @ q, np.eye(q.shape[1]))


def backward(a: Array, x: Array, b: Array) -> float:
    return size(a @ x - b) / (size(a) * size(x))


def side_of(a: Array) -> Array:
    return np.ones(len(a), a.dtype)


def least_squares(a: Array, x: Array) -> list[float]:
    """The residual must be at right angles to the columns."""
    b = side_of(a)
    return [size(a.conj().T @ (a @ x - b)) / (size(a) * (size(a) * size(x) + size(b)))]


def cutoff(a: Array) -> float:
    return float(np.finfo(a.dtype).eps * max(a.shape))


#: For each op, the peer's results, and the residuals of anyone's in extended precision.
OPS: dict[str, tuple[Callable[..., Any], Callable[..., list[float]]]] = {
    "solve": (
        lambda a: [la.lu_solve(la.lu_factor(a), side_of(a))],
        lambda a, x: [backward(a, x, side_of(a))],
    ),
    "inv": (
        lambda a: [la.lu_solve(la.lu_factor(a), np.diag(side_of(a)))],
        lambda a, x: [backward(a, x, np.eye(len(a)))],
    ),
    "cholesky": (lambda a: [la.cholesky(a, lower=True)], lambda a, c: [off(c @ c.conj().T, a)]),
    "lu": (la.lu, lambda a, p, lower, upper: [off(p @ lower @ upper, a)]),
    "qr": (lambda a: la.qr(a, mode="economic"), lambda a, q, r: [off(q @ r, a), skew(q)]),
    "eigh": (
        lambda a: la.eigh(a, driver="evd"),
        lambda a, w, v: [off(v * w @ v.conj().T, a), skew(v)],
    ),
    "eig": (la.eig, lambda a, w, v: [backward(a, v, v * w)]),
    "svd": (
        lambda a: la.svd(a, full_matrices=False),
        lambda a, u, s, vh: [off(u * s @ vh, a), skew(u), skew(vh.T)],
    ),
    "lstsq": (lambda a: [la.lstsq(a, side_of(a), cutoff(a))[0]], least_squares),
    "fft": (
        lambda x: [scipy.fft.fft(x + 1j * x[::-1])],
        lambda x, y: [off(y, scipy.fft.fft(x + 1j * x[::-1]))],
    ),
    "rfft": (lambda x: [scipy.fft.rfft(x)], lambda x, y: [off(y, scipy.fft.rfft(x))]),
    "irfft": (
        lambda x: [scipy.fft.irfft(x, len(x))],
        lambda x, y: [off(y, scipy.fft.irfft(x, len(x)))],
    ),
}


def residuals(op: str, arrays: list[Array]) -> list[float]:
    extended = [x.astype(np.clongdouble if np.iscomplexobj(x) else np.longdouble) for x in arrays]
    return OPS[op][1](*extended)


def judge(folder: Path) -> None:
    posed, answers = np.load(folder / "problems.npz"), np.load(folder / "answers.npz")
    worst: dict[str, tuple[float, str]] = {}
    for key in sorted({key.rpartition("/")[0] for key in answers}):
        op, a = key.partition("/")[0], posed[key]
        theirs = list(OPS[op][0](a))
        ours = [answers[f"{key}/{i}"] for i in range(len(theirs))]
        for our, their in zip(residuals(op, [a, *ours]), residuals(op, [a, *theirs]), strict=True):
            # A residual far below one rounding is luck.
            times = our / max(their, np.finfo(a.dtype).eps / 10)
            worst[op] = max(worst.get(op, (0, "")), (np.nan_to_num(times, nan=np.inf), key))
    report = "".join(
        f"{times:5.2f} times the peer's residual: {key}\n" for times, key in worst.values()
    )
    assert len(worst) == len(OPS) and max(worst.values())[0] <= MOST_TIMES, report
    print(report)


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    if sys.argv[1] == "pose":
        posed = {f"{key}_{dtype}": x.astype(DTYPES[dtype]) for key, dtype, x in problems()}
        np.savez(folder / "problems.npz", **posed)
    else:
        judge(folder)
