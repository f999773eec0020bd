import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.features.errors import VideoError
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.data_folder import DataFolder
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.reading import read_all_annotations, read_annotations
from qtgvqa.pipeline.datasets.sheets.types import UNTYPED
from qtgvqa.pipeline.datasets.videos import VideoFolder, find_videos
from support.datasets import HEADER, write_rows

ROWS = [
    [7, "a.mp4", "Is it wet; or dry, here?", "U", "None", "", "007", "NA", 2],
    [8, "x/b.mp4", 'Who said "stop"?', "A", "1.50", "é", "", "", 0],
]
QUESTIONS = [
    Question("7", "a.mp4", "Is it wet; or dry, here?", "U", ("None", "", "007", "NA"), 2),
    Question("8", "x/b.mp4", 'Who said "stop"?', "A", ("1.50", "é", "", ""), 0),
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def delimited(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


FORMS = {
    "arrays": json_lines([HEADER, *ROWS]),
    "objects": json_lines(OBJECTS),
    "list": json.dumps(OBJECTS, indent=2),
    "columns reversed": json_lines(row[::-1] for row in [HEADER, *ROWS]),
    "bom, crlf, empty lines": "\ufeff\n" + json_lines([HEADER, *ROWS]).replace("\n", "\r\n\r\n"),
    "joined files": json_lines([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "null, bare number, float": json_lines([HEADER, *ROWS])
    .replace('""', "null")
    .replace('"1.50"', "1.50")
    .replace("2]", "2.0]"),
    "NaN for a blank": json_lines(OBJECTS).replace('""', "NaN"),
    "blank keys left out": json_lines({k: v for k, v in row.items() if v != ""} for row in OBJECTS),
    "title": "Traffic questions\n" + json_lines([HEADER, *ROWS]),
    "csv": delimited([HEADER, *ROWS]),
    "tsv": delimited([HEADER, *ROWS], "\t"),
    "spreadsheet": delimited(
        [["My, questions"], [], [n.replace("_", " ").title() for n in HEADER], *ROWS, [""] * 9], ";"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(tmp_path, form):
    (tmp_path / "file").write_bytes(FORMS[form].encode())
    assert read_annotations(tmp_path / "file").questions == QUESTIONS


cell = (
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r"), min_size=1).map(str.strip).filter(bool)
)


@given(cell, cell, st.sampled_from([json_lines, delimited]))
def test_any_text_survives(tmp_path_factory, question, option, write):
    path = tmp_path_factory.mktemp("text") / "file"
    path.write_bytes(write([HEADER, [1, "a.mp4", question, "U", option, "b", "", "", 0]]).encode())
    [read] = read_annotations(path).questions
    assert (read.text, read.options[0]) == (" ".join(question.split()), " ".join(option.split()))


def test_quotes_in_a_tab_separated_file_may_be_plain_text(tmp_path):
    options = ['"Stop" sign', '"Open', 'A 5"']
    rows = [HEADER, *([str(n), "a", "q", "U", text, "b", "", "", "0"] for n, text in enumerate(options))]
    (tmp_path / "a").write_text("\n".join(map("\t".join, rows)))
    assert [question.options[0] for question in read_annotations(tmp_path / "a").questions] == options


def test_type_and_answer_may_be_absent(tmp_path):
    keep = [0, 1, 2, 4, 5, 6, 7]
    file = read_annotations(write_rows(tmp_path / "a", [[ROWS[0][i] for i in keep]], [HEADER[i] for i in keep]))
    assert (file.has_answers, file.questions[0].type) == (False, UNTYPED)


def test_types_that_differ_in_case_or_typing_are_one(tmp_path):
    rows = [[n, *ROWS[0][1:3], kind, *ROWS[0][4:]] for n, kind in enumerate(["u", "U", "U", "U.", "\uff35"])]
    assert {question.type for question in read_annotations(write_rows(tmp_path / "a", rows)).questions} == {"U"}


def with_types(path, types):
    return write_rows(path, [[n, *ROWS[0][1:3], kind, *ROWS[0][4:]] for n, kind in enumerate(types)])


@pytest.mark.parametrize(
    ("types", "cause"),
    [
        ([*"UUAFUC", "B"], "line 8: unknown q_type 'B'; the file otherwise uses SUTD"),
        (["wether", *["weather", "order"] * 20], "line 2: unknown q_type 'wether'; write 'weather'"),
        (["u1", "u1", *"UAF" * 100], r"line 3: unknown q_type 'u1'.*write 'u1 \(sic\)'"),
        (["attribution", "attribution", *"UAF" * 100], "line 3: unknown q_type 'attribution'"),
    ],
)
def test_a_mistyped_type_is_refused(tmp_path, types, cause):
    with pytest.raises(InputError, match=cause):
        read_annotations(with_types(tmp_path / "a", types))


@pytest.mark.parametrize(
    "types",
    [
        ["TP", *["TN"] * 50],
        ["level-10", *["level-1"] * 50],
        [*"BBBBAFRCI"],
        [*"UAF" * 9, "night", "night"],
        [*"UAF" * 200, *["Night"] * 4],
        [*"UAF" * 700, *["N"] * 20],
        [*["turn left"] * 2000, *["turn lefts"] * 20],
    ],
)
def test_rare_types_are_allowed(tmp_path, types):
    assert [question.type for question in read_annotations(with_types(tmp_path / "a", types)).questions] == types


@pytest.mark.parametrize(("rare", "common"), [("wether", ["weather"] * 300), ("B", [*"UAF" * 100])])
def test_one_row_can_vouch_for_a_look_alike_type(tmp_path, rare, common):
    questions = read_annotations(with_types(tmp_path / "a", [f"{rare} (sic)", rare, *common])).questions
    assert [question.type for question in questions] == [rare, rare, *common]


def test_a_type_with_one_question_is_pointed_out(tmp_path):
    assert "'order' (line 2)" in read_annotations(with_types(tmp_path / "a", ["order", *["weather"] * 20])).caveats[0]


def test_the_problems_of_all_files_come_at_once(tmp_path):
    with pytest.raises(InputError, match=r"(?s)one: 1 problem.*two: 1 problem"):
        read_all_annotations(write_rows(tmp_path / name, [ROWS[0]] * 2) for name in ("one", "two"))


def test_every_bad_row_is_reported_with_its_line(tmp_path):
    def row(record_id, **changes):
        return list((OBJECTS[0] | {"record_id": record_id} | changes).values())

    bad = [
        (row(7), "record_id '7' is already used in line 2"),
        (row(10, answer=4), "answer 4 is outside 0 to 3"),
        (row(11, answer=1), "answer 1 points at a blank option"),
        (row(12, answer="B"), "answer 'B' is not"),
        (row(13, answer=None), "answer '' is not"),
        (row(14, vid_filename="../a.mp4"), "vid_filename '../a.mp4' leads out"),
        (row(15, vid_filename="/a.mp4"), "vid_filename '/a.mp4' leads out"),
        (row(16, q_body=" "), "q_body is empty"),
        (row(17, q_type=""), "q_type is empty"),
        (row(18, option0="", option3=""), "fewer than two options"),
        (row(19)[:-1], "8 cells, but the header has 9"),
        (row(20, q_body="x" * 10_001), "a cell is longer"),
        (row(21, q_body="\0"), "holds a NUL"),
    ]
    path = write_rows(tmp_path / "bad.jsonl", [ROWS[0], *(cells for cells, _ in bad)])
    path.write_text(path.read_text() + '[22, "a.mp4"\n')
    with pytest.raises(InputError, match=r"bad\.jsonl: 14 problems") as caught:
        read_annotations(path)
    for line, cause in enumerate([*(cause for _, cause in bad), "not valid JSON"], 3):
        assert f"line {line}: {cause}" in str(caught.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header row"),
        (json_lines(ROWS).encode(), "no header row"),
        (json_lines([HEADER]).encode(), "no questions"),
        (json_lines([HEADER[1:]]).encode(), "line 1: the header lacks the column record_id"),
        (json_lines([[*HEADER, "Answer"]]).encode(), "answer is named twice"),
        (json_lines([[*HEADER, "option5"]]).encode(), "lacks the column option4"),
        (json_lines([[*HEADER[:4], *(f"option{n}" for n in range(65))]]).encode(), "exceed the limit of 64"),
        pytest.param(json_lines([HEADER, [0] * 400_000]).encode(), "line 2 is longer than the limit", id="long JSON"),
        pytest.param(delimited([HEADER, [0] * 600_000]).encode(), "line 2 is longer than the limit", id="long CSV"),
        pytest.param(json_lines({str(n): 0} for n in range(1001)).encode(), "1,001 different keys", id="keys"),
        (FORMS["objects"][3:].encode(), "line 1: not valid JSON"),
        (delimited([ROWS[0], HEADER, ROWS[1]]).encode(), "line 1: is filled in like a row, but stands above"),
        (
            json_lines([*OBJECTS, OBJECTS[0] | {"record_id": 9}]).replace("option3", "optoin3", 1).encode(),
            "line 1: has the key 'optoin3'",
        ),
        (FORMS["objects"].replace("{", '{"answer": 0, ', 1).encode(), "line 1: the key 'answer' is given twice"),
        (
            f'{",".join(HEADER)}\n1,a,q,U,"a,b,,,0\n2,a,q,U,5",b,,,0'.encode(),
            "line 2: .*takes in the rows up to line 3",
        ),
        (FORMS["csv"].encode("latin-1"), "line 3 is not UTF-8"),
        (FORMS["csv"].replace('?",', "?,", 1).encode(), "line 2: a quoted cell"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_annotations(tmp_path / "file")


def test_the_public_sample(reference_data):
    file = read_annotations(reference_data / "sutd/annotation_sample.jsonl")
    assert [(q.type, q.answer) for q in file.questions] == list(zip("AFUUUCA", [1, 3, 3, 3, 0, 0, 1], strict=True))
    assert file.questions[2].options == ("Badly damaged", "Good", "", "A few scratches or dents")


@pytest.mark.parametrize(
    ("videos", "files", "used"),
    [
        ("videos", ["train.jsonl", "test.jsonl"], 2),
        ("compressed_videos", [f"annotations/R2_{split}.jsonl" for split in ("train", "test", "all")], 2),
        ("raw_videos", ["annotations/R3_all.jsonl"], 1),
        ("Videos", [f"datasets/IntentQA/{split}.csv" for split in ("train", "val", "test")], 3),
        ("NextVideo", [f"datasets/nextqa/{split}.csv" for split in ("train", "val", "test")], 3),
        ("VIDEOS", ["Annotations/Train.CSV", "Test.jsonl"], 2),
    ],
)
def test_data_folder_layouts(tmp_path, videos, files, used):
    (tmp_path / videos).mkdir()
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    assert DataFolder(tmp_path).videos == tmp_path / videos
    assert DataFolder(tmp_path).all_annotations({}) == [tmp_path / file for file in files[:used]]


def test_another_letter_case_is_only_a_last_resort(tmp_path):
    for name in ("Videos", "Gifs"):
        (tmp_path / name).mkdir()
    with pytest.raises(InputError, match="each of these could hold the videos"):
        _ = DataFolder(tmp_path).videos
    (tmp_path / "raw_videos").mkdir()
    assert DataFolder(tmp_path).videos == tmp_path / "raw_videos"


def test_an_extension_is_found_in_either_case(tmp_path):
    (tmp_path / "a.MP4").touch()
    assert VideoFolder(tmp_path).file_of("a.mp4").is_file()


def test_two_data_folders_of_one_name_do_not_share_a_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = DataFolder(tmp_path / "a/set"), DataFolder(tmp_path / "b/set")
    for folder in (first, second):
        folder.path.mkdir(parents=True)
    cache = first.claim_cache()
    with pytest.raises(InputError, match="CACHE=DIR"):
        second.claim_cache()
    first.path.rmdir()  # as after a move
    assert second.claim_cache() == cache


def test_finding_videos(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("sub/A.MP4", "b.gif", "._b.gif", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_videos(tmp_path) == (["b.gif", "sub/A.MP4"], ["notes.txt"])


def test_a_bare_name_is_found_in_any_subfolder_unless_it_is_ambiguous(tmp_path):
    for name in ("1106/40.mp4", "x/a.b.gif", "x/twice.mp4", "y/twice.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    folder = VideoFolder(tmp_path)
    found = [
        folder.file_of(name).relative_to(tmp_path).as_posix() for name in ("40#t=0.0,1.5", "a.b", "y/twice", "40.mp4")
    ]
    assert found == ["1106/40.mp4", "x/a.b.gif", "y/twice.mp4", "40.mp4"]
    with pytest.raises(VideoError, match=r"x/twice\.mp4 or y/twice\.mp4"):
        folder.file_of("twice")
