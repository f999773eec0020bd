"""The rules that a table's rows share: whether blank options count, and how much of the training file is held out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from qtgvqa.pipeline.common.errors import InputError, listing
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.datasets.question import Question


class Protocol(NamedTuple):
    scores_blanks: bool
    held_out: float  # the share of the training file; 0 where a validation file serves instead
    has_validation_file: bool = False

    def applied_to(self, questions: Sequence[Question]) -> list[Question]:
        return [question.asked_as(question.manner._replace(scores_blanks=self.scores_blanks)) for question in questions]

    def __str__(self) -> str:
        blanks = "blank options can be chosen" if self.scores_blanks else "blank options are masked"
        if self.has_validation_file:
            return f"{blanks}, training uses the whole training file, and the validation file chooses the checkpoint"
        if self.held_out:
            return f"{blanks}, and {100 * self.held_out:g}% of the training file is held out to choose the checkpoint"
        return f"{blanks}, training uses the whole training file, and the last epoch is tested"


def shared_protocol(configs: Mapping[str, Config], has_validation_file: bool) -> Protocol:
    """`configs` has one for each row, by its label."""
    protocols = {}
    for label, config in configs.items():
        held_out = 0 if has_validation_file else config.training.val_share
        protocols[label] = Protocol(config.training.score_blanks, held_out, has_validation_file)
    # A row on one type has a share of its own, which follows from that of the row on all types.
    shares = {protocols[label].held_out for label, config in configs.items() if not config.training.only_type}
    blank_rules = {protocol.scores_blanks for protocol in protocols.values()}
    if len(shares) > 1 or len(blank_rules) > 1:
        rows = listing([f"{label}: {protocol}" for label, protocol in protocols.items()])
        raise InputError(
            f"these rows follow different protocols, so they cannot be compared:{rows}\n"
            "Give score_blanks and val_share one value for all models."
        )
    return Protocol(blank_rules.pop(), shares.pop(), has_validation_file)
