"""export.py FOLDER [NAME...]: writes ONNX models there, with ONNX Runtime's answers.

Each gets NAME/model.onnx, and input_K.npz and output_K.npz for two sizes of input. The models that
are not fetched from Hugging Face have seeded weights.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

Feed = dict[str, np.ndarray]
Maker = Callable[[Path], list[Feed]]
Build = Callable[[], torch.nn.Module]


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def tokens(batch: int, length: int, high: int = 30000) -> np.ndarray:
    return np.random.default_rng(length).integers(1, high, (batch, length))


def sentences(batch: int, length: int) -> Feed:
    ids = tokens(batch, length)
    mask = np.ones_like(ids)
    mask[0, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def phonemes(length: int) -> Feed:
    # Both noise scales are 0, so the voice is the same on every run.
    scales = np.array([0, 1, 0], np.float32)
    return {"input": tokens(1, length, 120), "input_lengths": np.array([length]), "scales": scales}


def styled(length: int) -> Feed:
    speed = np.ones(1, np.float32)
    return {"input_ids": tokens(1, length, 150), "style": noise(1, 256) * 0.1, "speed": speed}


def from_hub(repo: str, file: str, feeds: list[Feed]) -> Maker:
    def make(path: Path) -> list[Feed]:
        shutil.copyfile(hf_hub_download(repo, file), path)
        return feeds

    return make


def exported(build: Build, *inputs: np.ndarray | Feed, dynamo: bool) -> Maker:
    """Exports with either of PyTorch's exporters. Axes in which the inputs differ are dynamic."""
    feeds = [x if isinstance(x, dict) else {"x": x} for x in inputs]

    def varying(name: str) -> list[int]:
        return np.flatnonzero(np.subtract(*(feed[name].shape for feed in feeds))).tolist()

    def make(path: Path) -> list[Feed]:
        torch.manual_seed(0)
        names = list(feeds[0])
        shapes = [dict.fromkeys(varying(name), torch.export.Dim.DYNAMIC) for name in names]
        axes = {name: {i: f"{name}{i}" for i in varying(name)} for name in names}
        dynamic: Any = {"dynamic_shapes": shapes} if dynamo else {"dynamic_axes": axes}
        example = tuple(map(torch.from_numpy, feeds[0].values()))
        torch.onnx.export(
            build().eval(),
            example,
            path,
            input_names=names,
            opset_version=None if dynamo else 17,
            dynamo=dynamo,
            verbose=False,
            **dynamic,
        )
        return feeds

    return make


class First(torch.nn.Module):
    """Gives only the first output of a model."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[0]


class Cached(torch.nn.Module):
    """SmolLM2, with the keys and values of all layers in one input."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32
        )

    def forward(self, ids: torch.Tensor, past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(past.shape[0]):
            cache.update(past[layer, 0], past[layer, 1], layer)
        logits = self.model(ids, past_key_values=cache, logits_to_keep=1).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def pictures(name: str, **options: Any) -> Build:
    return lambda: timm.create_model(name, **options)


def seeded(kind: str, head: str = "Model", **options: Any) -> Build:
    config = getattr(transformers, f"{kind}Config")
    return lambda: First(getattr(transformers, kind + head)(config(**options)))


def derived(source: str, convert: Callable[[Path, Path, list[Feed]], None]) -> Maker:
    def make(path: Path) -> list[Feed]:
        folder = path.parent.parent / source
        feeds = [dict(np.load(folder / f"input_{k}.npz")) for k in range(2)]
        convert(folder / "model.onnx", path, feeds)
        return feeds

    return make


def in_4_bits(source: Path, path: Path, _: list[Feed]) -> None:
    quantizer = MatMulNBitsQuantizer(str(source), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def in_8_bits(source: Path, path: Path, feeds: list[Feed]) -> None:
    class Samples(quantization.CalibrationDataReader):
        def get_next(self) -> Feed | None:
            return next(left, None)

    left = iter(feeds)
    quantization.quantize_static(source, path, Samples(), per_channel=True)


def with_8_bit_weights(source: Path, path: Path, _: list[Feed]) -> None:
    quantization.quantize_dynamic(source, path)


def whisper_encoder() -> torch.nn.Module:
    return transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder


def gru() -> torch.nn.Module:
    return First(torch.nn.GRU(128, 256, 2, batch_first=True, bidirectional=True))


def lstm() -> torch.nn.Module:
    return First(torch.nn.LSTM(128, 384, 2, batch_first=True))


MINILM, TEXTS = "Xenova/all-MiniLM-L6-v2", [sentences(8, 128), sentences(3, 17)]
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
IMAGES = noise(2, 3, 224, 224), noise(1, 3, 160, 192)
SQUARES = noise(2, 3, 224, 224), noise(1, 3, 224, 224)
IDS = tokens(2, 128), tokens(1, 19)
STEPS = [{"ids": tokens(1, n), "past": noise(30, 2, 1, 3, m, 64)} for n, m in [(48, 16), (1, 200)]]
MODELS: dict[str, Maker] = {
    "minilm": from_hub(MINILM, "onnx/model.onnx", TEXTS),
    "minilm_int8": from_hub(MINILM, "onnx/model_quantized.onnx", TEXTS),
    "piper": from_hub("rhasspy/piper-voices", VOICE, [phonemes(60), phonemes(23)]),
    "kokoro": from_hub(KOKORO, "onnx/model.onnx", [styled(30), styled(11)]),
    "resnet18": exported(pictures("resnet18.a1_in1k", pretrained=True), *IMAGES, dynamo=False),
    "whisper_encoder": exported(
        whisper_encoder, noise(2, 80, 3000), noise(1, 80, 3000), dynamo=True
    ),
    "resnet18_int8": derived("resnet18", in_8_bits),
    "mobilenet_v3": exported(pictures("mobilenetv3_large_100"), *IMAGES, dynamo=False),
    "efficientnet": exported(pictures("efficientnet_b0"), *IMAGES, dynamo=True),
    "convnext": exported(pictures("convnext_nano"), *IMAGES, dynamo=True),
    "vit": exported(pictures("vit_small_patch16_224"), *SQUARES, dynamo=True),
    "swin": exported(pictures("swin_tiny_patch4_window7_224"), *SQUARES, dynamo=False),
    "segformer": exported(seeded("Segformer", "ForSemanticSegmentation"), *IMAGES, dynamo=False),
    "gpt2": exported(seeded("GPT2", n_layer=6, use_cache=False), *IDS, dynamo=True),
    "t5_encoder": exported(seeded("T5", "EncoderModel"), *IDS, dynamo=False),
    "wav2vec2": exported(
        seeded("Wav2Vec2", num_hidden_layers=4), noise(1, 48000), noise(1, 9000), dynamo=False
    ),
    "gru": exported(gru, noise(1, 200, 128), noise(16, 50, 128), dynamo=False),
    "smollm2": exported(Cached, *STEPS, dynamo=True),
    "smollm2_4bit": derived("smollm2", in_4_bits),
}
# No kernel was tuned on these, so they show what a new model can expect. They are written by name.
UNTUNED: dict[str, Maker] = {
    "distilbert": exported(seeded("DistilBert"), *IDS, dynamo=False),
    "distilbert_int8": derived("distilbert", with_8_bit_weights),
    "resnet50": exported(pictures("resnet50"), *IMAGES, dynamo=False),
    "mobilenet_v2": exported(pictures("mobilenetv2_100"), *IMAGES, dynamo=False),
    "regnet": exported(pictures("regnety_008"), *IMAGES, dynamo=False),
    "lstm": exported(lstm, noise(4, 100, 128), noise(1, 60, 128), dynamo=False),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or MODELS:
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        feeds = (MODELS | UNTUNED)[name](folder / "model.onnx")
        session = onnxruntime.InferenceSession(folder / "model.onnx")
        for k, feed in enumerate(feeds):
            names = [port.name for port in session.get_outputs()]
            outputs: Any = dict(zip(names, session.run(None, feed), strict=True))
            for kind, arrays in [("input", feed), ("output", outputs)]:
                np.savez(folder / f"{kind}_{k}.npz", allow_pickle=False, **arrays)
        print("wrote", folder, flush=True)
