"""Records Whisper's log-mel spectrogram of one second of made-up sound, from `transformers`."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from transformers import WhisperFeatureExtractor

RATE = 16000

time = np.arange(RATE) / RATE
chirp = np.sin(2 * np.pi * (200 + 2500 * time) * time) * np.sin(np.pi * time) ** 2
hiss = np.random.default_rng(0).normal(size=RATE) * (time > 0.1)
samples = (12000 * chirp + 300 * hiss).astype(np.int16)
extractor = WhisperFeatureExtractor(chunk_length=1)
features = extractor(samples / np.float32(32768), sampling_rate=RATE)["input_features"][0]
filters = np.ascontiguousarray(extractor.mel_filters.T, np.float32)
recorded = {"samples": samples, "filters": filters, "features": np.ascontiguousarray(features)}
save_file(recorded, Path(__file__).with_suffix(".safetensors"))
