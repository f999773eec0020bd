from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.features.statements import fallback
from qtgvqa.features.statements.shortening import shortened


@given(st.text("ab ", min_size=1, max_size=200), st.lists(st.text("xy", min_size=1, max_size=60), min_size=1))
def test_a_shortened_question_leaves_room_for_every_option_that_fits_alone(question, choices):
    short = shortened(question, choices, lambda text: 50 - len(text))
    assert short == "" or all(len(fallback(short, choice)) <= 50 for choice in choices)
    assert short == question or len(question) + 1 + max(map(len, choices)) > 50


def test_a_shortened_question_keeps_both_of_its_ends():
    question = "Watch closely. " + "Much happens. " * 30 + "Who falls?"
    short = shortened(question, ["the boy", "a girl in red"], lambda text: 12 - len(text.split()))
    assert short.startswith("Watch closely.")
    assert short.endswith("Who falls?")
