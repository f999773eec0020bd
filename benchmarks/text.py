"""Sentences a second."""

import csv
from collections.abc import Iterator
from pathlib import Path
from random import Random

import open_clip

from benchmarks.dataset import random_question
from benchmarks.machine import Machine, Row
from benchmarks.yardsticks import padded_text
from qtgvqa.features.clip.weights import ARCHITECTURE
from qtgvqa.features.statements import fallback


def run(machine: Machine, nextqa: Path | None) -> Iterator[Row]:
    if nextqa:
        with nextqa.open(encoding="utf-8") as file:
            questions = [(row["question"], [row[f"a{n}"] for n in range(5)]) for row in csv.DictReader(file)]
    else:
        questions = [random_question(Random(seed)) for seed in range(5000)]
    sentences = list({fallback(question, option) for question, options in questions for option in options})
    # Padded sentences all cost the same, so a sample gives the yardstick's rate.
    sample = open_clip.get_tokenizer(ARCHITECTURE)(sentences[: 128 if machine.device.type == "cpu" else 8192])
    tokens, clip, encoder = sample.to(machine.device), machine.plain_clip, machine.encoder
    padded_text(clip, tokens[:8])
    padded = len(tokens) / machine.seconds(lambda: padded_text(clip, tokens))
    ours = len(sentences) / machine.seconds(lambda: list(encoder.embed_sentences(sentences)))
    yield "Sentences", "Padded float32, a second", "qtgvqa, a second", "Ratio"
    source = f"{len(sentences):,} {'from NExT-QA' if nextqa else 'generated'}"
    yield source, f"{padded:,.1f}", f"{ours:,.0f}", f"{ours / padded:.0f}x"
