"""Generated files in the layouts of today's benchmarks, and the folders that they come in."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.data_folder import DataFolder
from qtgvqa.pipeline.datasets.matching import read_predictions
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.datasets.submissions import submission_files

SHARD = "test-00000-of-00001.parquet"
COLOURS = ("red", "white", "blue")
LETTERED = ["A. red", "B. white", "C. blue"]
UIDS = [f"{number:08x}-0000-4000-8000-00000000000a" for number in range(3)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(content), path)
    else:
        path.write_text(json.dumps(content, indent=2))
    return path


def read(path, content=None):
    file = read_annotations(path if content is None else write(path, content))
    return [(q.id, q.video, q.text, q.type, q.options, q.answer) for q in file.questions]


def test_video_mme(tmp_path):
    video = {"video_id": "001", "duration": "short", "domain": "Life", "url": "https://example.org/a"}
    question = {"question_id": "001-1", "task_type": "Colour", "question": "Q", "options": LETTERED, "answer": "B"}
    assert read(tmp_path / SHARD, [video | {"videoID": "aB-c"} | question]) == [
        ("001-1", "aB-c", "Q", "Colour", COLOURS, 1)
    ]
    template = write(tmp_path / "results.json", [video | {"questions": [question | {"response": "C."}]}])
    assert read(template) == [("001-1", "001", "Q", "Colour", COLOURS, 1)]
    assert read_predictions(template, read_annotations(tmp_path / SHARD)) == {"001-1": 2}


def test_mvbench_as_one_task_and_as_a_folder(tmp_path):
    timed = {"video": "A.mp4", "question": "Q", "candidates": COLOURS, "answer": "blue", "start": 1.5, "end": 4}
    counted = {"video": "B.mp4", "question": "Q", "candidates": ["2", "0", "1"], "answer": "2"}
    assert read(tmp_path / "json/action_sequence.json", [timed]) == [
        ("1", "A.mp4#t=1.5,4.0", "Q", "untyped", COLOURS, 2)
    ]
    write(tmp_path / "json/moving_count.json", [counted])
    folder = DataFolder(tmp_path).annotations("test")
    assert read(folder) == [
        ("action_sequence_1", "star/Charades_v1_480/A.mp4#t=1.5,4.0", "Q", "action_sequence", COLOURS, 2),
        ("moving_count_1", "clevrer/video_validation/B.mp4", "Q", "moving_count", ("2", "0", "1"), 0),
    ]
    assert "holds 2 of the 20 tasks" in read_annotations(folder).caveats[0]
    write(folder / "episodic_reasoning.json", [timed | {"video": "clip_01", "fps": 3}])
    with pytest.raises(InputError, match="seconds within folders of pictures"):
        read_annotations(folder)


def test_mlvu(tmp_path):
    entry = {"video": "a.mp4", "question": "Q", "candidates": COLOURS, "answer": "white", "question_type": "plotQA"}
    write(tmp_path / "json/1_plotQA.json", [entry])
    write(tmp_path / "json/9_summary.json", [{"video": "a.mp4", "question": "Q", "answer": "Free text."}])
    assert read(tmp_path / "json") == [("1_plotQA_1", "1_plotQA/a.mp4", "Q", "plotQA", COLOURS, 1)]

    row = {"video_name": "a.mp4", "question": "Q\n(A) red\n(B) white\n(C) blue\n", "candidates": COLOURS}
    row |= {"answer": "B", "task_type": "plotQA", "question_id": "Q0"}
    empty = row | {"question": "\n(A) \n(B) \n", "candidates": ["", ""], "answer": "A", "question_id": "Q1"}
    assert read(tmp_path / SHARD, [row, empty]) == [("Q0", "a.mp4", "Q", "plotQA", COLOURS, 1)]
    with pytest.raises(InputError, match="row 1: the options in the question are not those in candidates"):
        read(tmp_path / SHARD, [row | {"candidates": COLOURS[::-1]}])


def test_egoschema(tmp_path):
    options = {f"option {at}": colour for at, colour in enumerate(COLOURS)}
    entries = [{"q_uid": uid, "google_drive_id": "x", "question": "Q"} | options for uid in UIDS]
    assert read(tmp_path / "questions.json", entries) == [(uid, uid, "Q", "untyped", COLOURS, None) for uid in UIDS]
    assert read(tmp_path / "subset_answers.json", {UIDS[1]: 2}) == [(UIDS[1], UIDS[1], "Q", "untyped", COLOURS, 2)]
    whole = read_annotations(tmp_path / "questions.json")
    assert "subset_answers.json" in whole.caveats[0]
    submission = submission_files(whole, [2, 0, 1])["submission-egoschema.json"]
    assert json.loads(submission) == dict(zip(UIDS, [2, 0, 1], strict=True))
    with pytest.raises(InputError, match="such as 'other', are no q_uid"):
        read(tmp_path / "subset_answers.json", {"other": 2})


@pytest.mark.parametrize("answer", ["1", None])
def test_egoschema_from_lmms_eval(tmp_path, answer):
    row = {"question_idx": "00000", "question": "Q", "video_idx": UIDS[0], "option": LETTERED, "answer": answer}
    assert read(tmp_path / SHARD, [row]) == [(UIDS[0], UIDS[0], "Q", "untyped", COLOURS, answer and 1)]


@pytest.mark.parametrize(
    ("question", "answer", "options"),
    [
        ("Q\nA. red\nB. white\nC. blue", "B. white", COLOURS),
        ("Q\nOption 1: red\nOption 2: white", "Option 2: white", COLOURS[:2]),
        ("Q\nCaption A: red\nCaption B: white", "Caption B: white.", COLOURS[:2]),
        ("Q", "no", ("yes", "no")),
    ],
)
def test_tempcompass(tmp_path, question, answer, options):
    entry = {"question": question, "answer": answer}
    expected = [("1", "12_reverse", "Q", "order", options, 1), ("2", "12_reverse", "Q", "speed", options, 1)]
    assert read(tmp_path / "a.json", {"12_reverse": {"order": [entry], "speed": [entry]}}) == expected
    rows = [{"video_id": "12_reverse", "dim": dim} | entry for dim in ("order", "speed")]
    assert read(tmp_path / SHARD, rows) == expected


@pytest.mark.parametrize(
    ("question", "answer", "cause"),
    [
        ("Describe it.\nInformation A: {'x': 1}\nGenerated Caption:", "A. x", "captioning task"),
        ("Q\nA. red\nB. white", "A. white", "entry '12', question 1: .* the label of one option and the text"),
    ],
)
def test_tempcompass_is_refused_where_it_cannot_be_scored(tmp_path, question, answer, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.json", {"12": {"order": [{"question": question, "answer": answer}]}})


def test_a_tempcompass_question_without_its_options_is_named(tmp_path):
    entries = [{"question": text, "answer": "A. red"} for text in ("Q\nA. red\nB. white", "Q\nA. red\nC. white")]
    with pytest.raises(InputError, match=r"1 problem\n  entry '12', question 2: the question does not end in its"):
        read(tmp_path / "a.json", {"12": {"order": entries}})


def test_perception_test(tmp_path):
    question = {"question": "Q", "options": COLOURS, "answer_id": 1, "area": "memory", "tag": ["colour"]}
    videos = ["video_1", "video_2"]
    expected = [(f"{video}_0", video, "Q", "memory", COLOURS, 1) for video in videos]
    assert (
        read(tmp_path / SHARD, [{"video_name": video, "question_id": "0"} | question for video in videos]) == expected
    )
    nested = {
        video: {
            "metadata": {"split": "valid", "video_id": video, "resolution": [2, 3], "is_cup_game": 0},
            "grounded_question": [{"id": 0, "question": "Track it"}],
            "mc_question": [] if video == "video_3" else [{"id": 0} | question],
        }
        for video in [*videos, "video_3"]
    }
    assert read(tmp_path / "a.json", nested) == expected
    with pytest.raises(InputError, match="every row is marked val"):
        read_annotations(tmp_path / "a.json", "train")


def folder_with(path, *names):
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).touch()
    return DataFolder(path)


@pytest.mark.parametrize(
    ("found", "others"),
    [
        (["questions.csv", None, "questions.csv"], []),
        (["Questions.XLSX", None, "Questions.XLSX"], []),
        (["train.csv", None, None], ["questions.csv"]),
        ([None, None, "test.xlsx"], ["questions.csv"]),
        (["train.csv", "Val.parquet", "test.xlsx"], ["train.xlsx"]),
        ([None, "mc_question_val/validation-00000-of-00001.parquet", f"mc_question/{SHARD}"], []),
        (["data/train-00000-of-00002.parquet", None, None], ["data/train-00001-of-00002.parquet"]),
        (["mc_question_train.json", "mc_question_valid.json", None], []),
        ([None, None, "questions/multi-choice.json"], ["questions/captioning.json"]),
    ],
)
def test_the_files_of_a_data_folder(tmp_path, capsys, found, others):
    names = list(dict.fromkeys(filter(None, found)))
    folder = folder_with(tmp_path, *names, *others)
    assert [folder.find(split) for split in ("train", "val", "test")] == [name and tmp_path / name for name in found]
    assert folder.all_annotations({}) == [tmp_path / name for name in names]
    assert ("Passing over" in "".join(capsys.readouterr())) == ("questions.csv" in others)


@pytest.mark.parametrize("names", [("questions.csv", "questions.xlsx"), (f"MC/{SHARD}", f"Subset/{SHARD}")])
def test_two_candidates_are_refused(tmp_path, names):
    with pytest.raises(InputError, match="each of these could hold"):
        folder_with(tmp_path, *names).find("test")


@pytest.mark.parametrize(("videos", "beside"), [("data", f"videomme/{SHARD}"), ("video", "json/3_ego.json")])
def test_the_videos_of_a_benchmark(tmp_path, videos, beside):
    assert folder_with(tmp_path, f"{videos}/a.mp4", beside).videos == tmp_path / videos
