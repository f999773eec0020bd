"""The groups of question types that a data set's own scorer reports."""

from collections.abc import Mapping

Groups = Mapping[str, tuple[str, ...]]

_CAUSAL, _TEMPORAL, _DESCRIPTIVE = ("CW", "CH"), ("TN", "TP", "TC"), ("DC", "DL", "DO")
NEXTQA_TYPES = _CAUSAL + _TEMPORAL + _DESCRIPTIVE
NEXTQA_GROUPS: Groups = {
    "CW": ("CW",),
    "CH": ("CH",),
    "TN+TP": ("TN", "TP"),
    "TC": ("TC",),
    "DC": ("DC",),
    "DL": ("DL",),
    "DO": ("DO",),
    "Causal": _CAUSAL,
    "Temporal": _TEMPORAL,
    "Descriptive": _DESCRIPTIVE,
    "Overall": NEXTQA_TYPES,
}
