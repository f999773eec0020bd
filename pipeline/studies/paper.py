"""The accuracies on SUTD-TrafficQA that the QTG-VQA paper prints in its Tables 1 to 5. None is our measurement."""

from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.sheets.types import SUTD_TYPES
from qtgvqa.pipeline.studies.protocol import Protocol

_TEST_QUESTIONS = 6075
COLUMNS = ("U", "F", "R", "C", "I", "A", "avg_acc", "ifwaa", "ewaa")  # the paper's B is the data set's U

PROTOCOL = Protocol(scores_blanks=True, held_out=0)  # as far as the paper tells

# By the name of our variant
PRINTED = {
    "clip": (25.6, 20.1, 34.0, 30.8, 22.8, 28.8, 26.5, 26.3, 27.0),
    "clip-template": (31.8, 36.0, 29.9, 71.8, 22.1, 33.4, 32.3, 39.7, 37.5),
    "finetune-full": (39.8, 35.1, 46.6, 45.6, 37.2, 40.5, 40.3, 40.6, 40.8),
    "finetune-partial": (41.6, 37.8, 44.6, 50.0, 33.1, 41.7, 41.7, 40.7, 41.5),
    "lora": (38.7, 38.7, 36.7, 37.9, 34.5, 38.1, 38.3, 36.8, 37.4),
    "clip-adapter": (35.8, 32.0, 35.4, 42.3, 33.1, 32.1, 34.8, 35.6, 35.1),
    "multi-adapter": (30.5, 26.6, 26.5, 38.5, 28.3, 25.8, 29.1, 30.2, 29.4),
    "prompt-change": (42.4, 32.4, 45.2, 55.5, 40.7, 43.6, 42.9, 43.6, 43.3),
    "prompt-change-plain": (40.3, 33.2, 41.0, 46.5, 34.9, 38.4, 39.7, 38.7, 39.3),
    "prompt-add": (41.7, 31.5, 40.1, 48.4, 33.1, 41.4, 41.1, 38.2, 39.4),
    "tem-adapter": (44.5, 38.1, 45.5, 51.4, 36.5, 47.0, 45.0, 43.8, 42.6),
    "qtg": (44.7, 44.8, 48.2, 56.8, 41.9, 47.8, 45.6, 47.6, 47.4),
    "qtg-no-type-guidance": (44.6, 39.5, 48.2, 51.9, 39.2, 46.8, 45.3, 44.3, 45.0),
    "qtg-no-autoregression": (43.4, 38.2, 46.5, 56.1, 40.4, 43.4, 43.6, 45.1, 44.7),
    "cmcir": (36.1, 48.8, 52.2, 46.0, 38.4, 52.6, 38.6, 47.8, 45.7),
    "cmcir-guided": (36.4, 50.2, 51.2, 48.3, 41.7, 51.5, 39.7, 48.9, 46.6),
    "efficient-videoqa": (39.1, 30.2, 44.8, 45.1, 37.6, 41.3, 39.7, 39.2, 39.7),
    "efficient-videoqa-guided": (39.3, 35.7, 46.4, 45.3, 39.2, 39.2, 40.9, 41.2, 40.9),
    "dualvgr": (33.9, 41.6, 50.6, 41.4, 33.4, 50.6, 36.1, 40.5, 41.9),
    "dualvgr-guided": (34.4, 46.2, 51.7, 41.8, 33.7, 50.9, 40.3, 41.9, 43.1),
    "qtg-only-F": (31.7, 40.8, 31.1, 45.4, 43.9, 28.7, 32.7, 41.0, 36.9),
    "qtg-only-C": (30.3, 34.4, 27.4, 33.0, 34.6, 29.7, 31.4, 32.6, 42.2),
    "qtg-only-A": (34.8, 39.0, 37.1, 45.4, 41.9, 43.8, 37.7, 41.4, 40.3),
    "qtg-only-R": (33.3, 32.0, 33.2, 28.0, 32.7, 31.0, 31.7, 37.1, 36.2),
    "qtg-only-I": (32.5, 37.2, 35.5, 44.9, 39.2, 29.3, 32.9, 39.3, 36.4),
    "qtg-only-U": (44.3, 39.9, 38.1, 44.3, 37.8, 36.1, 40.6, 40.0, 40.1),
}

# Each with the variants that it concerns
_NOTES = {
    "The paper misstates the EWAA of Prompt learning (C*).": {"prompt-change-plain"},
    "The paper swaps Tem-adapter's IFWAA and EWAA.": {"tem-adapter"},
    "The paper's figures are for the original models, not for adaptations.": {"cmcir", "efficient-videoqa", "dualvgr"},
    "Its summaries for CMCIR do not follow from its figures for the types.": {"cmcir"},
    "Its figures for the types give guided Efficient-VideoQA an Avg-acc near 39.7.": {"efficient-videoqa-guided"},
    "Its figures for the types give plain DualVGR an Avg-acc near 39.7.": {"dualvgr"},
    "The paper's summaries for training on C and on R do not follow from its figures for the types.": {"qtg-only-C"},
}


def notes(variants: set[str]) -> str:
    return " ".join(note for note, concerned in _NOTES.items() if concerned & variants)


def protocol_note(ours: Protocol) -> str:
    theirs = (
        "it trains on the whole training file, and its zero-shot Avg-acc of 26.5, below the 36 or so of guessing among "
        "filled options, suggests that it does not mask blank ones"
    )
    if ours == PROTOCOL:
        return f"That is the paper's protocol as far as it is known: {theirs}."
    advice = "use --preset paper-protocol"
    if ours.has_validation_file:
        advice += " and no validation file"
    return f"The paper's rows are from another protocol: {theirs}. To compare like with like, {advice}."


def is_its_data(training: Annotations, test: Annotations) -> bool:
    is_whole = len(test.questions) + len(test.skipped) == _TEST_QUESTIONS
    return training.is_sutd_training_set and is_whole and {q.type for q in test.questions} == SUTD_TYPES.keys()
