"""What is in the data, shown before training. The test file's answers have no part in it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from qtgvqa.cache import FeatureCache
from qtgvqa.pipeline.datasets.identity import KnownQuestions, identified, repeats
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.sheets.types import usual_spellings
from qtgvqa.pipeline.reports.table import aligned

_MAX_TYPES_SHOWN = 30


def overview(splits: Mapping[str, Sequence[Question]], cache: FeatureCache) -> str:
    """A column for each split that has questions. The first is the one trained on."""
    splits = {name: identified(questions, cache) for name, questions in splits.items() if questions}
    spelling = usual_spellings(question.type for questions in splits.values() for question in questions)
    counts = [Counter(spelling[question.type] for question in questions) for questions in splits.values()]
    types = [name for name, _ in sum(counts, Counter[str]()).most_common()]
    training, *others = splits.values()
    trained_on = KnownQuestions.of(training)
    rows: list[tuple[str, Sequence[object]]] = [("Questions", [count.total() for count in counts])]
    rows += [(f"  {name}", [count[name] for count in counts]) for name in types[:_MAX_TYPES_SHOWN]]
    if rest := types[_MAX_TYPES_SHOWN:]:
        rows.append((f"  {len(rest):,} rarer types", [sum(count[name] for name in rest) for count in counts]))
    rows.append(("Chance", [f"{100 * sum(q.chance for q in qs) / len(qs):.1f}" for qs in splits.values()]))
    videos = [{question.footage for question in questions} for questions in splits.values()]
    groups = [{question.group for question in questions} - {""} for questions in splits.values()]
    for label, names in (("Videos", videos), ("Groups", groups)):
        if any(names):
            rows.append((label, [*map(len, names)]))
            rows.append(("  also in train", ["", *(len(own & names[0]) for own in names[1:])]))
    rows += [
        ("Repeated questions", [len(questions) - len(repeats(questions)) for questions in splits.values()]),
        ("Questions also in train", ["", *(sum(question in trained_on for question in qs) for qs in others)]),
    ]
    table = [[label, *(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells)] for label, cells in rows]
    return "\n".join(aligned([["", *(f"{name:>8}" for name in splits)], *table]))
