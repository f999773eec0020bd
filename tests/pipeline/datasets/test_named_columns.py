"""--column, groups, and questions without a video."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.reading import read_annotations

STAR_CHOICES = '"[{""choice_id"": 0, ""choice"": ""x""}, {""choice_id"": 1, ""choice"": ""y""}]"'
LAYOUTS = {
    "spreadsheet": ("video,question,option_a,option_b,answer", "v,Q,x,y,A"),
    "SUTD-TrafficQA": ("record_id,vid_filename,q_body,option0,option1,answer", "1,v,Q,x,y,0"),
    "NExT-QA": ("video,qid,type,question,a0,a1,answer", "v,1,CW,Q,x,y,0"),
    "TGIF-QA": ("gif_name,vid_id,question,a1,a2,answer", "v,ACTION1,Q,x,y,0"),
    "STAR": ("question_id,video_id,start,end,question,choices,answer", f"Sequence_1,v,0,1,Q,{STAR_CHOICES},x"),
    "EgoSchema": ("q_uid,question,option 0,option 1,answer", "v,Q,x,y,0"),
    "TempCompass": ("video_id,dim,question,answer", 'v,speed,"Q\nA. x\nB. y",A. x'),
}
OWN = "Film;Prompt;pick1;pick2;Key\nv;Q;x;y;2"
OWN_NAMES = {"video": "film", "question": "Prompt", "options": "pick1, pick2", "answer_from_1": "Key"}


def read(folder, text, columns=None, **keywords):
    (folder / "file").write_text(text)
    return read_annotations(folder / "file", columns=columns, **keywords)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_role_can_be_named_in_every_layout(tmp_path, layout):
    header, row = LAYOUTS[layout]
    cells = {"id": "i", "video": "w", "question": "R", "options": "m|n", "answer_from_1": "2", "type": "t"}
    cells |= {"start": "2", "end": "3", "split": "test", "group": "g"}
    columns = {role: f"My {role} here" for role in cells}
    file = read(tmp_path, f"{header},{','.join(columns.values())}\n{row},{','.join(cells.values())}", columns)
    [q] = file.questions
    assert (q.id, q.video, q.text, q.options, q.answer) == ("i", "w#t=2.0,3.0", "R", ("m", "n"), 1)
    assert (q.type, q.group, file.splits, file.named_columns) == ("t", "g", {"test"}, columns)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_named_column_leaves_the_layout_as_it_is(tmp_path, layout):
    header, row = LAYOUTS[layout]
    plain = read(tmp_path, f"{header},Group ID\n{row},Cam 1")
    assert (plain.layout.name, plain.questions[0].group) == (layout, "cam1")
    assert "group=Group ID" in plain.column_summary
    named = read(tmp_path, f"{header},camera\n{row},c", {"group": "camera"})
    assert (named.layout, named.questions, named.questions[0].group) == (plain.layout, plain.questions, "c")


def test_a_sheet_with_no_usual_name(tmp_path):
    [question] = read(tmp_path, OWN, OWN_NAMES).questions
    assert (question.video, question.text, question.options, question.answer) == ("v", "Q", ("x", "y"), 1)
    with pytest.raises(InputError, match=r"Film, Prompt, pick1, pick2, Key\. .*--column"):
        read(tmp_path, OWN)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"movie": "Film"}, "no such role. The roles are id, video"),
        ({"type": "kind"}, "has no column 'kind'.* Film, Prompt, pick1, pick2, Key"),
        ({"video": "reel"}, "lacks the column reel. It has Film, Prompt"),
        ({"options": "pick1,pick9"}, "has no column 'pick9'"),
        ({"options": "pick1,pick1"}, "one column twice"),
        ({"answer": "Key"}, "names the answer twice"),
    ],
)
def test_a_wrong_name_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, OWN, OWN_NAMES | change)


def test_a_named_column_gives_up_its_usual_role_unless_it_is_a_group(tmp_path):
    text = "video,question,options,label\nv,Q,x|y,B"
    [question] = read(tmp_path, text, {"type": "label", "group": "video"}).questions
    assert (question.type, question.answer, question.video, question.group) == ("B", None, "v", "v")


def test_ids_from_two_columns(tmp_path):
    text = "video,id,question,options\na,1,Q,x|y\nb,1,Q,x|y\nc,1,Q,x|y"
    with pytest.raises(InputError, match="--column id="):
        read(tmp_path, text)
    assert [q.id for q in read(tmp_path, text, {"id": "video,id"}).questions] == ["a_1", "b_1", "c_1"]


def test_usual_columns_count_only_where_they_can(tmp_path):
    usual = OWN_NAMES | {"type": "kind"}
    assert read(tmp_path, OWN, usual_columns=usual).named_columns == OWN_NAMES
    assert read(tmp_path, "\n".join(LAYOUTS["NExT-QA"]), usual_columns=usual).named_columns == {}
    file = read(tmp_path, OWN.replace(";2", ";0"), {"answer_from_0": "Key"}, usual_columns=usual)
    assert (file.questions[0].answer, "answer_from_1" in file.named_columns) == (0, False)
    with pytest.raises(InputError, match="pick3 looks like an option"):
        read(tmp_path, OWN.replace("Key", "Key;pick3") + ";z", usual_columns=usual)


@given(st.integers(0, 10**20), st.text("abcß", min_size=1))
def test_one_group_is_never_taken_for_two(tmp_path_factory, number, word):
    cells = [number, f"{number}.0", f"00{number}", f"{word} {number}", f" {word.upper()}{number}", number + 1, ""]
    text = "video,question,options,group\n" + "".join(f"v,Q,x|y,{cell}\n" for cell in cells)
    groups = [question.group for question in read(tmp_path_factory.mktemp("groups"), text).questions]
    assert groups == [*[str(number)] * 3, *[f"{word.casefold()}{number}"] * 2, str(number + 1), ""]


def test_two_columns_of_groups_are_no_fault(tmp_path):
    assert read(tmp_path, "video,question,options,group_name,group_id\nv,Q,x|y,north,4").questions[0].group == "4"


def test_questions_for_any_video(tmp_path):
    for text, video in [("question,A,B\nQ,x,y", ""), ("video,question,A,B\n,Q,x,y", ""), ("clip,q,A,B\nv,Q,x,y", "v")]:
        assert read(tmp_path, text, needs_video=False).questions[0].video == video
    with pytest.raises(InputError, match="lacks the column video"):
        read(tmp_path, "question,A,B\nQ,x,y")
    with pytest.raises(InputError, match="times of segments, but no video"):
        read(tmp_path, "question,A,B,start,end\nQ,x,y,1,2", needs_video=False)
