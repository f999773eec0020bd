"""NExT-QA, IntentQA, STAR, TGIF-QA and spreadsheets, and the sets' own prediction formats."""

import json

import pytest

from qtgvqa.features.statements import falls_back
from qtgvqa.pipeline.datasets.annotations import read_annotations
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.submissions import submission_files
from qtgvqa.pipeline.errors import InputError
from qtgvqa.pipeline.score import score
from support.commands import qtgvqa

NEXTQA = """video,frame_count,question,answer,qid,type,a0,a1,a2,a3,a4
401,9,why,3,6,CW,a,b,c,None,e
401,9,when,0,7,TP,a,b,c,d,e
"""
STAR = {
    "question_id": "Sequence_T1_13",
    "video_id": "6H78U",
    "start": 11.1,
    "end": 20,
    "question": "Which object?",
    "answer": "The bag.",
    "choices": [{"choice_id": 1, "choice": "The bag.", "choice_program": []}, {"choice_id": 0, "choice": "The box."}],
    "situations": {"000206": {"bbox": list(range(9999))}},
}


def read(tmp_path, text):
    (tmp_path / "file").write_text(text)
    return read_annotations(tmp_path / "file")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (NEXTQA, Question("401_6", "401", "why", "CW", ("a", "b", "c", "None", "e"), 3)),
        (NEXTQA.replace("video,", "video_id,"), Question("401_6", "401", "why", "CW", ("a", "b", "c", "None", "e"), 3)),
        (
            json.dumps([STAR]),
            Question("Sequence_T1_13", "6H78U#t=11.1,20.0", "Which object?", "Sequence", ("The box.", "The bag."), 1),
        ),
        (
            "gif_name\tquestion\ta1\ta2\ta3\ta4\ta5\tanswer\tvid_id\tkey\n"
            "tumblr_x\tWhat ?\ta\tb\tc\td\te\t1\tTRANS4\t26\n",
            Question("TRANS4", "tumblr_x", "What ?", "Transition", tuple("abcde"), 1),
        ),
    ],
    ids=["NExT-QA", "IntentQA", "STAR", "TGIF-QA"],
)
def test_published_layouts(tmp_path, text, expected):
    assert read(tmp_path, text).questions[0] == expected


@pytest.mark.parametrize(
    "text",
    [
        "Video;Question;Option 1;Option 2;Option 3;Answer\na.mp4;Q?;x;y;z;3\nb.mp4;R?;x;y;;1",
        "video,question,option1,option2,option3,answer\na.mp4,Q?,x,y,z,2\nb.mp4,R?,x,y,,0",
        "My quiz\n\nvideo,question,A,B,C,correct\na.mp4,Q?,x,y,z,c\nb.mp4,R?,x,y,,(A)",
        "video,question,options,answer\na.mp4,Q?,x|y|z,Z\nb.mp4,R?,x | y,x",
        """video,question,choices,answer_from_1\na.mp4,Q?,"['x', 'y', 'z']",3\nb.mp4,R?,"['x', 'y']",1""",
        '{"video": "a.mp4", "question": "Q?", "options": ["x", "y", "z"], "answer": 2}\n'
        '{"video": "b.mp4", "question": "R?", "options": ["x", "y"], "answer": 0}',
    ],
)
def test_spreadsheets(tmp_path, text):
    assert read(tmp_path, text).questions == [
        Question("1", "a.mp4", "Q?", "untyped", ("x", "y", "z"), 2),
        Question("2", "b.mp4", "R?", "untyped", ("x", "y", ""), 0),
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,Q,x|y|z,1\nb,Q,x|y|z,2", "line 2: answer '1' is ambiguous.*answer_from_0.*answer_from_1"),
        ("a,Q,3|0|1,0", "ambiguous.*answer_text"),
        ("a,Q,b|a,a", "ambiguous.*answer_letter"),
        ("a,Q,x|y,0\na,Q,x|y,0\nb,Q,x|y,2", "line 4: answer 2 is outside 0 to 1"),
        ("a,Q,2|1,2.0", "ambiguous.*answer_text"),
        ("a,Q,2|1,2\n" * 30 + "a,Q,22|1,2", "may mean '1' or '2', with only line 32 against the second"),
        ("a,Q,x|y|z,1\n" * 30 + "a,Q,x|y|z,0", "may mean 'y' or 'x', with only line 32 against the second"),
        ("a,Q,x y,0", "line 2: options is neither separated by bars"),
    ],
)
def test_an_answer_is_never_guessed(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, f"video,question,options,answer\n{rows}")


def test_an_inferred_numbering_is_pointed_out(tmp_path):
    file = read(tmp_path, "video,question,a,b,x,y,answer\na,Q,red,blue,1,1,2")
    assert "counted from 1, so 2 in line 2 means 'blue'" in file.caveats[0]


@pytest.mark.parametrize(
    "text",
    [
        "video,start,end,question,qid,type,a0,a1,answer\nv,1,2,Q,7,t,x,y,B",
        "question_id,video_id,start,end,question,choices,answer\n7,v,1,2,Q,x|y,y",
    ],
)
def test_a_spreadsheet_is_not_taken_for_a_published_set(tmp_path, text):
    [question] = read(tmp_path, text).questions
    assert (question.record_id, question.video, question.answer) == ("7", "v#t=1.0,2.0", 1)


@pytest.mark.parametrize("column", ["Option C (optional)", "optoin_c", "option_b.1", "Start (s)", "end_sec"])
def test_a_column_that_nearly_names_an_option_or_a_time_is_refused(tmp_path, column):
    with pytest.raises(InputError, match="looks like"):
        read(tmp_path, f"video,question,option_a,option_b,{column}\nv,Q,x,y,1")


@pytest.mark.parametrize(
    ("text", "predictions", "content"),
    [
        (NEXTQA, [3, 1], {"401_6": {"prediction": 3, "answer": 3}, "401_7": {"prediction": 1, "answer": 0}}),
        (
            json.dumps([STAR, STAR | {"question_id": "Prediction_T1_2"}]),
            [1, 0],
            {
                "Interaction": [],
                "Sequence": [{"question_id": "Sequence_T1_13", "answer": 1}],
                "Prediction": [{"question_id": "Prediction_T1_2", "answer": 0}],
                "Feasibility": [],
            },
        ),
    ],
    ids=["NExT-QA", "STAR"],
)
def test_a_sets_own_predictions_are_written_and_scored(tmp_path, text, predictions, content):
    file = read(tmp_path, text)
    [written] = submission_files(file, predictions).values()
    assert json.loads(written) == content
    (tmp_path / "own.json").write_bytes(written)
    assert score(file.path, tmp_path / "own.json")["avg_acc"] == 50


def test_predictions_that_state_another_answer_are_refused(tmp_path):
    (tmp_path / "own.json").write_text('{"401_6": {"prediction": 1, "answer": 1}, "401_7": {"prediction": 1}}')
    with pytest.raises(InputError, match="the answer is 1 here, but 3"):
        score(read(tmp_path, NEXTQA).path, tmp_path / "own.json")


def test_ids_that_pandas_made_floats_still_match(tmp_path):
    (tmp_path / "p.csv").write_text("record_id,predicted_answer\n1005,0")
    assert (
        score(read(tmp_path, "id,video,question,options,answer\n1005.0,a,Q,x|y,x").path, tmp_path / "p.csv")["avg_acc"]
        == 100
    )


def test_nextqas_official_figures(reference_data):
    files = [
        "--annotations",
        reference_data / "nextqa/val.csv",
        "--predictions",
        reference_data / "nextqa/hga_val_predictions.json",
    ]
    metrics = json.loads(qtgvqa("score", *files, "--json").stdout)
    assert {name: round(row["accuracy"], 2) for name, row in metrics["groups"].items()} == {
        "Overall": 49.74,
        "Causal": 46.26,
        "Temporal": 50.74,
        "Descriptive": 59.33,
        "CW": 46.99,
        "CH": 44.22,
        "TN+TP": 49.53,
        "TC": 52.49,
        "DC": 44.07,
        "DL": 72.54,
        "DO": 55.41,
    }
    assert "49.74" in qtgvqa("score", *files).stdout


def test_few_of_nextqas_statements_fall_back(reference_data):
    questions = read_annotations(reference_data / "nextqa/test.csv").questions
    outcomes = [falls_back(q.text, *pair) for q in questions for pair in zip(q.options, q.statements, strict=True)]
    assert 0 < sum(outcomes) / len(outcomes) < 0.07
