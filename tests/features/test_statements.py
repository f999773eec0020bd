import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.features.statements import RULES_VERSION, falls_back, statements

# Stored runs were trained on these very sentences: a change here needs a new RULES_VERSION.
VERSION_1 = [
    ("What is the weather like in the video?", "rain", "The weather in the video is rain."),
    ("What's the road made of?", "gravel", "What the road is made of: gravel."),
    ("What color is the bus?", "red", "The color of the bus is red."),
    (
        "What could possibly cause this crash?",
        "Sudden braking",
        "Sudden braking could possibly cause this crash.",
    ),
    ("Which could be the reason?", "A flat tyre", "A flat tyre could be the reason."),
    ("Which side was hit?", "the left", "The side that was hit is the left."),
    ("What did the driver do after the crash?", "run away", "The driver did run away after the crash."),
    ("How heavy is the traffic?", "light", "The traffic is light."),
    ("How many cars are there in the lane?", "two", "There are two cars in the lane."),
    ("Why did the bus stop?", "It was full", "The bus did stop because It was full."),
    ("Where is the cyclist?", "on the bridge", "The cyclist is on the bridge."),
    ("Is the road congested?", "Yes", "The road is congested."),
    ("Is the road congested?", "no.", "The road is not congested."),
    ("Are there any vehicles about to turn?", "some", "There are some vehicles about to turn."),
    ("Are there any vehicles about to turn?", "not any", "There are not any vehicles about to turn."),
    ("Did the car crash happen at night?", "No", "The car crash did not happen at night."),
    ("Did any car stop?", "No", "It is not true that any car did stop."),
    ("Must the car stop?", "No", "It is not true that the car must stop."),
    ("Would the van still skid if it were dry?", "No", "The van would no longer skid if it were dry."),
    (
        "Will an accident happen if the load is tripled?",
        "No, road is big enough.",
        "It is not true that an accident will happen if the load is tripled, road is big enough.",
    ),
    ("Did the van skid?", "No accident", "Did the van skid? No accident"),
    ("Did the van not stop?", "No", "Did the van not stop? No"),
    ("Isn't it wet?", "Yes", "Isn't it wet? Yes"),
    ("Why did the van skid?", "It did not skid", "Why did the van skid? It did not skid"),
    ("Are there any trees along the road?", "Yes", "There are some trees along the road."),
    ("Which of these is a cause?", "fog", "Which of these is a cause? fog"),
    ("What might have happened?", "The car hit a tree", "What might have happened? The car hit a tree"),
    ("Is the white speeding car close?", "No", "Is the white speeding car close? No"),
    ("Did the car in the left turn lane stop?", "No", "Did the car in the left turn lane stop? No"),
    ("Name the vehicle.", "bus", "Name the vehicle. bus"),
]
VERSION_2 = [
    ("what did the boy do after the jump", "sit and look around", "The boy sat and looked around after the jump."),
    ("what is the lady doing", "dance", "The lady is dancing."),
    ("What does the man do before turn head ?", "smile", "The man smiles before turning head."),
    ("why does the girl wear a helmet", "protect her head", "The girl wears a helmet to protect her head."),
    ("why did the dog not move", "tired", "The dog did not move: tired."),
    ("why not stop", "tired", "why not stop? tired"),
    ("how did the man open the bottle", "twists the cap", "The man opened the bottle by twisting the cap."),
    ("how many times did the cat jump", "two", "The cat jumped two times."),
    ("how many dogs are there in the video", "one", "The number of dogs in the video is one."),
    ("what does the baby hold in his hand", "a brush", "What the baby holds in his hand is a brush."),
    ("where is this happening", "kitchen", "The place where this is happening is kitchen."),
    ("Which object did the person throw?", "The pillow.", "The object that the person threw is the pillow."),
]
WORDS = "what which how many why is are did would the a any there car road wet stop do like in if not never".split()
phrases = st.lists(st.sampled_from(WORDS), min_size=1, max_size=7).map(" ".join)
options = st.lists(phrases | st.sampled_from(["", "Yes", "yes.", "No", "No, never", "some", "wet.", "."]), max_size=5)


@pytest.mark.parametrize(("question", "option", "expected"), VERSION_1)
def test_rules(question, option, expected):
    assert statements(question, [option, ""], rules=1) == [expected, ""]


@pytest.mark.parametrize(("question", "option", "expected"), VERSION_2)
def test_rules_of_version_2(question, option, expected):
    assert statements(question, [option], rules=2) == statements(question, [option], rules=3) == [expected]


def test_the_options_of_a_question_share_one_form():
    question, choices = "Which could be the reason?", ["A flat tyre", "", "There is no accident"]
    assert statements(question, choices) == [f"{question} A flat tyre", "", f"{question} There is no accident"]
    assert statements(question, choices, rules=2)[0] == "A flat tyre could be the reason."
    assert RULES_VERSION == 3


@pytest.mark.parametrize(
    ("question", "option", "expected"),
    [
        ("Which object was taken by the person?", "The cup.", "The object that was taken by the person is the cup."),
        ("Why did the bus stop?", "It was full", "The bus stopped because it was full."),
        ("Where is the cyclist?", "On the bridge", "The cyclist is on the bridge."),
        ("Where is the cyclist?", "London Bridge", "The cyclist is London Bridge."),
        ("Why did the bus stop?", "I was late", "The bus stopped because I was late."),
        ("Which could be the reason?", "The fog", "The fog could be the reason."),
    ],
)
def test_an_option_loses_its_capital_in_mid_sentence_unless_it_may_be_a_name(question, option, expected):
    assert statements(question, [option]) == [expected]


def check_invariants(question, choices):
    def negations(text):
        return len(re.findall(r"\b(not|no|never)\b", text.lower()))

    sentences = statements(question, choices)
    assert len({text.lower() for text in sentences}) == len({choice.lower() for choice in choices})
    assert len({falls_back(question, c, text) for c, text in zip(choices, sentences, strict=True) if c}) <= 1
    for choice, sentence in zip(choices, sentences, strict=True):
        assert negations(sentence) == (negations(question) + negations(choice) if choice else 0)


@given(st.lists(st.tuples(phrases, options), min_size=20, max_size=20))
def test_negation_is_kept_and_options_stay_apart(questions):
    for question, choices in questions:
        check_invariants(question + "?", choices)


@given(st.text(min_size=1), st.lists(st.text(), max_size=4))
def test_any_text_gives_a_sentence_for_each_filled_option(question, choices):
    assert [bool(sentence) for sentence in statements(question, choices)] == [bool(choice) for choice in choices]


def test_invariants_hold_on_real_questions(reference_data):
    with (reference_data / "nextqa/val.csv").open() as file:
        for row in csv.DictReader(file):
            check_invariants(row["question"], [row[f"a{index}"].strip() for index in range(5)])
