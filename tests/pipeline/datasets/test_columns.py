"""Columns and cells as people, pandas and NumPy write them."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.reading import read_annotations

SHEET = "video,question,option_a,option_b"
LAYOUTS = {
    "spreadsheet": (SHEET, "v,Q,x,y"),
    "SUTD-TrafficQA": ("record_id,vid_filename,q_body,option0,option1", "1,v,Q,x,y"),
    "NExT-QA": ("video,qid,type,question,a0,a1", "v,1,CW,Q,x,y"),
    "TGIF-QA": ("gif_name,vid_id,question,a1,a2", "v,ACTION1,Q,x,y"),
}


def read(folder, text):
    (folder / "file").write_text(text)
    return read_annotations(folder / "file")


def read_list(folder, cell):
    with (folder / "file").open("w") as file:
        csv.writer(file).writerows([["video", "question", "options"], ["v", "Q", cell]])
    return read_annotations(folder / "file").questions[0].options


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "times", ["StartTime,EndTime", "clip_start,clip_end", "Start (s),End (s)", "begin,stop", "t_start,t_end"]
)
def test_a_segment_is_read_under_its_usual_names(tmp_path, layout, times):
    header, row = LAYOUTS[layout]
    assert read(tmp_path, f"{header},{times}\n{row},1,2.5").questions[0].video == "v#t=1.0,2.5"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["label", "CorrectAnswer", "ground truth"])
def test_an_answer_is_read_under_its_usual_names(tmp_path, layout, name):
    header, row = LAYOUTS[layout]
    assert read(tmp_path, f"{header},{name}\n{row},B").questions[0].answer == 1


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("columns", "cells", "meant"),
    [
        ("FrameStart,FrameEnd", "10,20", "the time"),
        ("clip_start,duration", "1,2", "the time"),
        ("from,to", "1,2", "the time"),
        ("timestamps", '"[1.5, 4]"', "the time"),
        ("segment", "0:05-0:09", "the time"),
        ("is_test", "1", "a split"),
        ("original_split", "test", "a split"),
        ("Option (extra)", "z", "an option"),
    ],
)
def test_a_column_whose_meaning_would_be_lost_is_refused(tmp_path, layout, columns, cells, meant):
    header, row = LAYOUTS[layout]
    with pytest.raises(InputError, match=f"looks like {meant}"):
        read(tmp_path, f"{header},{columns}\n{row},{cells}")


def test_the_summary_names_every_column_in_the_files_spelling(tmp_path):
    others = "label, rear_end, stop, speed_range, from, to, Timestamp, set, option_count"
    header = f"VideoName,Question Text,OptionA,OptionB,OptionC,Answer,qtype,{others}"
    file = read(tmp_path, f"{header}\nv,Q,x,y,z,B,t,crash,1,4,30-50,north,south,2024-01-02 10:00,night,3")
    assert file.column_summary == (
        f"Columns of {file.path}: id=(row number), video=VideoName, question=Question Text, "
        f"options=OptionA..OptionC, answer=Answer, type=qtype; not used: {others}."
    )
    assert (file.questions[0].video, file.questions[0].answer, file.caveats) == ("v", 1, [])


def test_the_summary_of_star_includes_what_was_never_parsed(tmp_path):
    choices = [{"choice_id": number, "choice": text} for number, text in enumerate("xy")]
    entry = {"question_id": "Sequence_1", "video_id": "v", "start": 1, "end": 2, "question": "Q", "choices": choices}
    summary = read(tmp_path, json.dumps([entry | {"situations": {}}])).column_summary
    assert summary.endswith("options=choices, type=question_id; not used: situations.")


def test_two_columns_for_one_thing_must_agree(tmp_path):
    header = "video_id,video_path,question,A,B"
    assert read(tmp_path, f"{header}\nv,x/v.mp4,Q,x,y").questions[0].video == "x/v.mp4"
    with pytest.raises(InputError, match=r"video_id and video_path name the same thing.*line 3 has 'v' and 'w'"):
        read(tmp_path, f"{header}\nv,v,Q,x,y\nv,w,Q,x,y")


def test_nan_is_a_blank_and_words_like_it_are_not(tmp_path):
    file = read(tmp_path, "video,question,A,B,C,D,E,F,G,start,end\nv,Q,NaN,nan,<NA>,Nan,NA,None,null,NaN,NaN")
    assert (file.questions[0].video, file.questions[0].options) == ("v", ("", "", "", "Nan", "NA", "None", "null"))
    assert "read as blanks, in A (first in line 2)" in file.caveats[0]


def test_a_right_answer_that_is_nan_is_refused_with_the_way_out(tmp_path):
    with pytest.raises(InputError, match=r"(?s)line 2: answer C points at a blank.*write Nan"):
        read(tmp_path, "video,question,A,B,C,answer\nv,Who?,mum,dad,nan,C")


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("['red' 'dark blue'\n \"it's\"]", ("red", "dark blue", "it's")),
        ("['Yes', 'No', nan, None, 'None']", ("Yes", "No", "", "", "None")),
        ('["Yes", "No", NaN]', ("Yes", "No", "")),
        ("[1 2 3]", ("1", "2", "3")),
        ("('a|b', 1.50,)", ("a|b", "1.50")),
        ("array(['a', 'b'], dtype='<U1')", ("a", "b")),
        ("[np.str_('a'), np.str_('b')]", ("a", "b")),
        ("array(['a', 'b', 'c',\n       'd'], dtype='<U1')", ("a", "b", "c", "d")),
        ("[a]|[b]", ("[a]", "[b]")),
    ],
)
def test_lists_in_one_cell(tmp_path, cell, options):
    assert read_list(tmp_path, cell) == options


@pytest.mark.parametrize("cell", ["['a' 'b', 'c']", "['a''b', 'c']", "['a' ... 'z']"])
def test_a_list_that_has_lost_something_is_refused(tmp_path, cell):
    with pytest.raises(InputError, match="line 2: options is"):
        read_list(tmp_path, cell)


@given(
    st.lists(st.text("xy'\"\\,[]| é", min_size=1).filter(str.strip), min_size=2, max_size=6),
    st.sampled_from([repr, json.dumps, lambda items: str(np.array(items)), lambda items: repr(np.array(items))]),
)
def test_any_printed_list_reads_back(tmp_path_factory, items, printed):
    assert read_list(tmp_path_factory.mktemp("list"), printed(items)) == tuple(" ".join(i.split()) for i in items)


@pytest.mark.parametrize(("names", "videos"), [("101.0 102.0", ["101", "102"]), ("1.0 1.5", ["1.0", "1.5"])])
def test_videos_that_pandas_made_floats(tmp_path, names, videos):
    rows = "".join(f"\n{name},Q,x,y" for name in names.split())
    assert [question.video for question in read(tmp_path, SHEET + rows).questions] == videos


def test_a_decimal_comma_is_never_guessed(tmp_path):
    header = "video;question;A;B;start;end\nv;Q;x;y;"
    assert read(tmp_path, f"{header}0,5;1,250").questions[0].video == "v#t=0.5,1.25"
    for times in ("0;1,250", "0,5;1.250"):
        with pytest.raises(InputError, match=r"line 2: .*no separator of thousands"):
            read(tmp_path, header + times)


@pytest.mark.parametrize("answer", ["B", "white", "B. white"])
@pytest.mark.parametrize("options", ["A. red|B. white", "(a) red|(b) white"])
def test_letters_are_no_part_of_an_option(tmp_path, options, answer):
    [question] = read(tmp_path, f"video,question,options,answer\nv,Q,{options},{answer}").questions
    assert (question.options, question.answer) == (("red", "white"), 1)


def test_initials_are_part_of_an_option(tmp_path):
    file = read(tmp_path, "video,question,options\nv,Who?,A. Smith|B. Jones\nv,Wet?,Yes|No")
    assert file.questions[0].options == ("A. Smith", "B. Jones")


def test_an_empty_entry_is_named_but_a_half_empty_one_is_refused(tmp_path):
    text = "video,question,candidates,answer\na,Q,x|y,x\nb,,\"['', '']\",\nc,Q,x|y,y"
    file = read(tmp_path, text)
    assert [question.record_id for question in file.questions] == ["1", "3"]
    assert "passing over line 3" in file.caveats[0]
    with pytest.raises(InputError, match="line 3: question is empty"):
        read(tmp_path, text.replace("''", "'x'"))


COLOURS = ("red", "white", "blue")
FIELD = {  # a question's position, and its video, type, options and right answers
    "start_time.csv": (1, "a#t=3.0,4.0", "untyped", ("x", "y"), [0]),
    "clip_start.csv": (1, "a#t=3.0,4.0", "untyped", ("x", "y"), [0]),
    "decimal_comma.csv": (0, "clips/a.mp4#t=0.5,2.5", "colour", COLOURS, [1]),
    "nan_option.csv": (1, "102", "w", ("Yes", "No", ""), [0]),
    "list_with_nan.csv": (1, "102", "w", ("Yes", "No", ""), [0]),
    "numpy_array.csv": (0, "101", "c", COLOURS, [2]),
    "float_video.csv": (0, "101", "c", COLOURS, [2]),
    "repeated_option.csv": (0, "a", "untyped", ("red", "red", "blue"), [0, 1]),
    "label.csv": (0, "a", "t", ("x", "y", "z"), [1]),
    "nextqa_text_answers.csv": (1, "1002", "TN", ("wave", "stop", "fall", "speed up", "look back"), [3]),
    "two_video_columns.csv": (1, "1002", "TN", ("stop", "wave", "fall"), [0]),
    "candidates.json": (0, "a.mp4", "count", ("2", "1", "5", "4"), [1]),
    "lettered.jsonl": (1, "bbbbbbbbbbb", "Counting Problem", ("1.", "2.", "3.", "4."), [0]),
}


@pytest.mark.parametrize("name", FIELD)
def test_files_from_the_field(reference_data, name):
    position, *expected = FIELD[name]
    question = read_annotations(reference_data / "field/questions" / name).questions[position]
    right = [*filter(question.is_right, range(len(question.options)))]
    assert [question.video, question.type, question.options, right] == expected


def test_no_file_from_the_field_is_left_out(reference_data):
    folder = reference_data / "field/questions"
    assert {path.name for path in folder.iterdir()} == {*FIELD, "one_sheet.csv"}  # see test_split_column.py
    file = read_annotations(folder / "candidates.json")
    assert ([question.id for question in file.questions], "entry 2" in file.caveats[0]) == (["1", "3"], True)
