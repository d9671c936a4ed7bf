"""Ranks transcripts of a spoken sentence by CTC under wav2vec 2.0, and times the best one's words.

    python score_transcripts.py
    python score_transcripts.py speech.wav "one transcript" "another one"

With no arguments, espeak-ng speaks the sentence. It needs PyTorch and transformers, which downloads
the model (380 MB) on the first run.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
import wave
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCTC, AutoProcessor

import pylossops

MODEL, RATE, FRAME_SECONDS = "facebook/wav2vec2-base-960h", 16_000, 0.02
SPOKEN = "it is hard to recognize speech in a room full of people"
CANDIDATES = [
    SPOKEN,
    "it is hard to wreck a nice beach in a room full of people",
    "it is hard to recognize speech in a room full of purple",
    "it is hard to recognize speech",
    "the weather will be fine for the rest of the week",
]
TOLERANCE = 1e-4  # between the two libraries' losses, as a share of the loss or in nats


def read_wav(path: Path) -> Any:
    """In one channel, at the model's rate."""
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2:
            raise wave.Error("expected 16-bit samples")
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        mono, rate = samples.reshape(-1, file.getnchannels()).mean(1), file.getframerate()
    if len(mono) < rate / 10:
        raise wave.Error("expected at least 0.1 s of sound")
    return np.fft.irfft(
        np.fft.rfft(mono / 2**15, norm="forward"), len(mono) * RATE // rate, norm="forward"
    )


def speak(sentence: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "speech.wav")
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, sentence], check=True)
        return read_wav(path)


def sound_and_candidates() -> tuple[Any, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("wav", nargs="?", type=Path, help="English speech, as 16-bit PCM")
    parser.add_argument("transcripts", nargs="*", help="the candidates")
    options = parser.parse_args()
    if not options.wav:
        if not shutil.which("espeak-ng"):
            parser.error("give a WAV file and transcripts, or install espeak-ng")
        return speak(SPOKEN), CANDIDATES
    if not options.transcripts:
        parser.error("give at least one transcript after the WAV file")
    try:
        return read_wav(options.wav), options.transcripts
    except (OSError, EOFError, wave.Error) as error:
        parser.error(f"cannot read {options.wav}: {error}")


def pytorch_scores(logits: Any, *labels: Any, blank: int, return_grad: bool = False) -> Any:
    leaf = logits.detach().requires_grad_(return_grad)
    losses = torch.nn.functional.ctc_loss(leaf.log_softmax(-1), *labels, blank, reduction="none")
    return (losses.detach(), *torch.autograd.grad(losses.sum(), leaf)) if return_grad else losses


def milliseconds(work: Any) -> float:
    return 1e3 * statistics.median(timeit.repeat(work, number=1, repeat=51))


def print_word_times(logits: Any, text: str, labels: Any, blank: int) -> None:
    """`text` has a character for each label."""
    _, scores, spans = pylossops.forced_align(logits, labels[: len(text)], blank=blank)
    for word in re.finditer(r"[^|]+", text):
        first, end = int(spans[word.start(), 0]), int(spans[word.end() - 1, 1])
        times = f"{first * FRAME_SECONDS:5.2f} s to {end * FRAME_SECONDS:5.2f} s"
        print(f"{times}, confidence {scores[first:end].mean().exp():.2f}  {word[0].lower()}")


def main() -> str | None:
    sound, candidates = sound_and_candidates()
    torch.set_num_threads(pylossops.get_num_threads())
    processor = AutoProcessor.from_pretrained(MODEL)
    model = AutoModelForCTC.from_pretrained(MODEL, use_kernels=False).eval()
    with torch.no_grad():
        logits = model(**processor(sound, sampling_rate=RATE, return_tensors="pt")).logits[0]

    # The model knows capital letters and the apostrophe, and ends each word with a bar.
    texts = ["".join(f"{w}|" for w in re.findall("[A-Z']+", each.upper())) for each in candidates]
    tokens = processor.tokenizer(
        texts, padding=True, return_attention_mask=True, return_tensors="pt"
    )
    shared = logits[:, None].expand(-1, len(texts), -1)  # (T, N, C), with no copy
    labels = tokens.input_ids, torch.full([len(texts)], len(logits)), tokens.attention_mask.sum(1)
    blank = model.config.pad_token_id
    ours = partial(pylossops.ctc_loss, shared, *labels, blank=blank, reduction="none")
    theirs = partial(pytorch_scores, shared, *labels, blank=blank)

    print(f"{len(logits)} frames, {torch.get_num_threads()} threads")
    print(f"likeliest path: {processor.decode(logits.argmax(-1)).lower()}\n")
    print(" pylossops    PyTorch  transcript")
    for a, b, text in sorted(zip(ours().tolist(), theirs().tolist(), candidates, strict=True)):
        print(f"{a:10.4f} {b:10.4f}  {text}")
    print()
    best = int(ours().argmin())
    print_word_times(logits, texts[best], tokens.input_ids[best], blank)
    print()
    for title, return_grad in (("losses", False), ("losses and gradients", True)):
        a, b = (milliseconds(partial(each, return_grad=return_grad)) for each in (ours, theirs))
        print(f"{a:7.3f} ms {b:7.3f} ms  {title}")
    agree = torch.allclose(ours(), theirs(), TOLERANCE, TOLERANCE)
    return None if agree else "the losses do not match"


if __name__ == "__main__":
    sys.exit(main())
