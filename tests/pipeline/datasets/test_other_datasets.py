"""NExT-QA, IntentQA, STAR, TGIF-QA and spreadsheets, and the sets' own prediction formats."""

import csv
import json

import numpy as np
import pytest

from qtgvqa.features.statements import falls_back
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.question import Manner, Question
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.datasets.submissions import submission_files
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


def test_nextqa_with_answers_as_text_is_the_same_set(tmp_path, reference_data):
    with (reference_data / "nextqa/val.csv").open() as original, (tmp_path / "val.csv").open("w") as as_text:
        rows = csv.DictReader(original)
        writer = csv.DictWriter(as_text, rows.fieldnames)
        writer.writeheader()
        writer.writerows(row | {"answer": row[f"a{row['answer']}"]} for row in rows)
    file = read_annotations(tmp_path / "val.csv")
    assert (file.questions, file.caveats) == (read_annotations(reference_data / "nextqa/val.csv").questions, [])
    metrics = score(file.path, reference_data / "nextqa/hga_val_predictions.json")
    assert round(metrics["groups"]["Overall"]["accuracy"], 2) == 49.74


COUNTING = "video_id,question,answer,qid,type,a0,a1,a2\n4010069381,how many,2,1,DC,2,0,1\n"


def test_nextqas_text_answers_may_be_numbers_or_twins(tmp_path):
    file = read(tmp_path, COUNTING + "4010069381,why,play,2,CW,eat,play,play")
    assert [(q.answer, q.twins_are_one) for q in file.questions] == [(0, False), (1, False)]
    assert "only the first counts as right: line 3" in file.caveats[0]
    assert "Overall" in file.groups


@pytest.mark.parametrize(("column", "answers"), [("answer_text", [0, 2]), ("answer_from_0", [2, 1])])
def test_counts_that_could_be_indices_need_a_name_for_their_reading(tmp_path, column, answers):
    text = COUNTING + "4010069382,how many,1,1,DC,2,0,1"
    with pytest.raises(InputError, match=f"ambiguous.*{column}"):
        read(tmp_path, text)
    file = read(tmp_path, text.replace("answer", column))
    assert [question.answer for question in file.questions] == answers
    assert "Overall" in file.groups


SUTD_HEADER = "record_id,vid_filename,q_body,option0,option1,option2,answer\n"
NEXTQA_HEADER = "qid,video,question,a0,a1,a2,answer,type\n"


@pytest.mark.parametrize(
    ("text", "accuracy"),
    [
        ("id,video,question,A,B,C,answer\n1,a,Q,red,red,blue,B", 100),
        (SUTD_HEADER + "1,mine.mp4,Q,red,red,blue,1", 100),
        (SUTD_HEADER + "1,b_1Ab234567cD_clip_001.mp4,Q,red,red,blue,1", 0),
        (NEXTQA_HEADER + "1,mine,Q,red,red,blue,1,CW", 100),
        (NEXTQA_HEADER + "1,1700000000,Q,red,red,blue,1,colour", 100),
        (NEXTQA_HEADER + "1,1700000000,Q,red,red,blue,1,CW", 0),
        ("vid_id,gif_name,question,a1,a2,a3,answer\nACTION1,mine,Q,red,red,blue,1", 100),
        ("vid_id,gif_name,question,a1,a2,a3,answer\nACTION1,tumblr_x,Q,red,red,blue,1", 0),
    ],
)
def test_identical_options_are_one_answer_except_in_a_published_set(tmp_path, text, accuracy):
    file = read(tmp_path, text)
    (tmp_path / "p.csv").write_text(f"record_id,predicted_answer\n{file.questions[0].record_id},0")
    assert score(file.path, tmp_path / "p.csv")["avg_acc"] == accuracy


def test_options_that_differ_only_in_letter_case_are_one_answer(tmp_path):
    [question] = read(tmp_path, "video,question,options,answer\na,Q,Red|red|blue,B").questions
    assert [question.is_right(choice) for choice in range(3)] == [True, True, False]
    assert (question.target, question.chance, question.offered("options")) == (0, 0.5, ["Red", "", "blue"])


def test_readings_that_differ_only_between_identical_options_agree(tmp_path):
    [question] = read(tmp_path, "video,question,options,answer\na,Q,red|red|blue,1").questions
    assert [question.is_right(choice) for choice in range(3)] == [True, True, False]


@pytest.mark.parametrize(
    ("videos", "is_sutd"),
    [
        (["b_1Ab234567cD_part2_clip_003.mp4"], True),
        (["y_a-b_cDeFgHi_clip_27.mp4", "c_abcd1234_15.mp4", "other.mp4"], True),
        (["b_1Ab234567cD_clip_003.mp4", "mine.mp4", "mine_clip_001.mp4"], False),
    ],
)
def test_sutd_is_known_by_its_layout_and_videos(tmp_path, videos, is_sutd):
    rows = "".join(f"{number},{video},Q,x,y,z,0\n" for number, video in enumerate(videos))
    assert read(tmp_path, SUTD_HEADER + rows).is_sutd == is_sutd
    assert not read(tmp_path, "id,video,question,a0,a1,a2,answer\n" + rows).is_sutd


def test_few_of_nextqas_statements_fall_back(reference_data):
    file = read_annotations(reference_data / "nextqa/test.csv")
    one_by_one, together = (
        [[falls_back(q.text, *pair) for pair in zip(q.options, q.statements, strict=True)] for q in questions]
        for questions in (file.asked_as(Manner(2)).questions, file.questions)
    )
    assert 0 < np.mean(one_by_one) < 0.07
    # Today's rules give a question's options one form, so an option that no rule fits takes its rivals along.
    assert all(len(set(options)) == 1 for options in together)
    assert np.mean(together) <= np.mean([any(options) for options in one_by_one])
