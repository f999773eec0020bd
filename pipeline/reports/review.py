"""review.html: the questions as data, which the page's script shows a screenful at a time."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping, Sequence

from numpy.typing import NDArray

from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.question import type_names
from qtgvqa.pipeline.reports.templates import render_template
from qtgvqa.pipeline.runs.finished import FinishedRun


def is_review(page: bytes) -> bool:
    return b'<script type="application/json" id="rows">' in page


def render_review(
    file: Annotations,
    run: FinishedRun,
    predictions: Sequence[int],
    chances: NDArray,  # [questions, options]
    effects: NDArray | None,  # [questions, clips]
    strips: Mapping[str, str],
    failures: Mapping[str, str],
    caveats: Sequence[str],
) -> str:
    rows = [
        {
            "id": question.id,
            "video": question.video,
            "strip": strips.get(question.video),
            "failure": failures.get(question.video),
            "text": question.text,
            "type": question.type,
            "options": question.options,
            "chances": chances[at].round(4).tolist(),
            "chosen": chosen,
            "expected": question.target,
            "isRight": None if question.answer is None else question.is_right(chosen),
            "effects": None if effects is None else effects[at].round(2).tolist(),
        }
        for at, (question, chosen) in enumerate(zip(file.questions, predictions, strict=True))
    ]
    script = render_template("review.js.jinja")
    return render_template(
        "review.html.jinja",
        title=f"{run.config.model_name} on {file.path.name}, question by question",
        run=run,
        caveats=caveats,
        types=type_names(file.questions),
        has_answers=file.has_answers,
        has_effects=effects is not None,
        rows=rows,
        script=script,
        script_digest=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
