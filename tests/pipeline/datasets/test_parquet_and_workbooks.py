"""Parquet files and workbooks give what the same table gives as CSV, and never a cell that the user did not see."""

import csv
import subprocess
import sys
from datetime import date, time, timedelta
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.datasets.sheets import rows as limits

HEADER = ["video", "question", "option_a", "option_b", "answer"]
ROW = ["v", "Q", "x", "y", "B"]
SHEET_XML = "xl/worksheets/sheet1.xml"


def write_workbook(path, rows, formats=(), merged=(), **other_sheets):
    book = openpyxl.Workbook()
    book.active.title = "Data"
    for row in rows:
        book.active.append(row)
    for cell, number_format in dict(formats).items():
        book.active[cell].number_format = number_format
    for cells in merged:
        book.active.merge_cells(cells)
    for name, other_rows in other_sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "Hidden" else "visible"
        for row in other_rows:
            sheet.append(row)
    book.save(path)
    return path


def edit_sheet(path, old, new):
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members[SHEET_XML]
    members[SHEET_XML] = members[SHEET_XML].replace(old, new)
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_parquet(path, **columns):
    pq.write_table(pa.table(columns), path, write_page_checksum=True)
    return path


def usual_columns(rows=1):
    return {name: [cell] * rows for name, cell in zip(HEADER, ROW, strict=True)}


words = st.text("abé7 ,;\"'", min_size=1, max_size=8).filter(str.strip)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 10**12), words, words, st.integers(), st.sampled_from("AB")), min_size=1))
def test_every_format_gives_the_same_questions(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("formats")
    rows = [[video, question, text, number % 10**9, answer] for video, question, text, number, answer in rows]
    with (folder / "a.csv").open("w") as file:
        csv.writer(file).writerows([HEADER, *rows])
    write_workbook(folder / "a.xlsx", [HEADER, *rows])
    write_parquet(folder / "a.parquet", **dict(zip(HEADER, zip(*rows, strict=True), strict=True)))
    expected = read_annotations(folder / "a.csv").questions
    assert [question.video for question in expected] == [str(row[0]) for row in rows]
    assert read_annotations(folder / "a.xlsx").questions == expected
    assert read_annotations(folder / "a.parquet").questions == expected


@pytest.mark.parametrize(
    ("value", "number_format", "seen"),
    [
        (3.0, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (True, "General", "TRUE"),
        (0.5, "0%", "50%"),
        (0.1255, "0.0%", "12.6%"),
        (1.5, "0.00", "1.50"),
        (2.5, "0", "3"),
        (7, "000", "007"),
        (-1250, "#,##0", "-1,250"),
        ("a_x000D_\nb", "General", "a b"),
    ],
)
def test_an_option_is_what_the_cell_shows(tmp_path, value, number_format, seen):
    path = write_workbook(tmp_path / "a.xlsx", [HEADER, ["v", "Q", value, "y", "A"]], {"C2": number_format})
    assert read_annotations(path).questions[0].options == (seen, "y")


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        (date(2026, 1, 2), "d-mmm", "a cell holds the date 2026-01-02"),
        (time(0, 1, 30), "h:mm:ss", "a cell holds the time 00:01:30"),
        (0.5, "# ?/?", "the number 0.5 is shown in the format"),
        (5, '"$"0', "the number 5 is shown in the format"),
        ("#N/A", "General", "a cell shows the error #N/A"),
        ("=1+1", "General", "a formula has no result"),
    ],
)
def test_a_cell_that_cannot_be_read_as_seen_is_refused_only_where_it_is_used(tmp_path, value, number_format, cause):
    path = write_workbook(tmp_path / "a.xlsx", [HEADER, ["v", "Q", value, "y", "B"]], {"C2": number_format})
    with pytest.raises(InputError, match=rf"1 problem\n  row 2 of the sheet 'Data': {cause}.*column option_a"):
        read_annotations(path)
    write_workbook(path, [[*HEADER, "notes"], [*ROW, value]], {"F2": number_format})
    assert read_annotations(path).questions[0].options == ("x", "y")


@pytest.mark.parametrize(
    ("stored", "options"),
    [(b'<c r="F2"><f>1+1</f><v>2</v>', ("x", "y", "2")), (b'<c r="F2" t="str"><f>""</f><v></v>', ("x", "y", ""))],
)
def test_a_formula_gives_its_stored_result(tmp_path, stored, options):
    path = write_workbook(tmp_path / "a.xlsx", [[*HEADER, "option_c"], [*ROW, 99]])
    edit_sheet(path, b'<c r="F2" t="n"><v>99</v>', stored)
    assert read_annotations(path).questions[0].options == options


def test_the_zero_that_a_library_stores_for_a_formula_is_no_result(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", [HEADER, ["v", "Q", 99, "y", "B"]])
    with pytest.raises(InputError, match="a formula has no result"):
        read_annotations(edit_sheet(path, b"<v>99</v>", b"<f>1+1</f><v>0</v>"))


@pytest.mark.parametrize(
    ("end", "number_format", "seconds"),
    [
        (time(0, 1, 30), "h:mm:ss", 90.0),
        (time(0, 1, 30, 500_000), "mm:ss.0", 90.5),
        (timedelta(hours=1, seconds=2), "[h]:mm:ss", 3602.0),
        (1.25, "0.0", 1.25),
        (1250, "#,##0", 1250.0),
        (2.5, '0.0" s"', 2.5),
        (time(1, 30), "h:mm", None),  # typed as 1:30
        (time(1, 30), "mm:ss", None),
        (timedelta(hours=25, minutes=30), "[h]:mm:ss", None),
        (date(2026, 5, 1), "d.m", None),  # typed as 1.5
    ],
)
def test_times_of_a_segment(tmp_path, end, number_format, seconds):
    path = write_workbook(tmp_path / "a.xlsx", [[*HEADER, "start", "end"], [*ROW, 0, end]], {"G2": number_format})
    if seconds:
        assert read_annotations(path).questions[0].video == f"v#t=0.0,{seconds}"
    else:
        with pytest.raises(InputError, match=r"row 2 .*: a cell holds the .*column end"):
            read_annotations(path)


def test_a_title_merged_cells_and_a_wrong_count_of_rows(tmp_path):
    rows = [["Survey", date(2026, 1, 1)], [], [*HEADER, "group"], [*ROW, date(2026, 3, 4)], [None, *ROW[1:]]]
    path = write_workbook(tmp_path / "a.xlsx", rows, merged=["A4:A5", "F4:F5", "C1:F1"])
    first, second = read_annotations(edit_sheet(path, b'ref="A1:F5"', b'ref="A1:F4"')).questions
    assert (second.video, second.place) == ("v", "row 5 of the sheet 'Data'")
    assert first.group == second.group != ""


def test_hidden_rows_are_pointed_out(tmp_path):
    path = edit_sheet(write_workbook(tmp_path / "a.xlsx", [HEADER, ROW]), b'<row r="2"', b'<row r="2" hidden="1"')
    assert "hidden or filtered out are read too" in read_annotations(path).caveats[0]


def test_one_sheet_must_be_meant(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", [["Read me"]], Mine=[HEADER, ROW], Hidden=[HEADER, ROW], Empty=[])
    file = read_annotations(path)
    assert file.questions[0].place == "row 2 of the sheet 'Mine'"
    assert "only the sheet 'Mine' is read, not 'Data'." in file.caveats[0]
    with pytest.raises(InputError, match="each of the sheets 'Data', 'Test' could be meant"):
        read_annotations(write_workbook(path, [HEADER, ROW], Test=[HEADER, ROW]))


def test_parquet_types(tmp_path):
    path = write_parquet(
        tmp_path / "a.parquet",
        video=[{"bytes": b"\xff", "path": "x"}] * 2,
        video_id=[101.0, 102.0],
        question=pa.array(["Q", "Q"]).dictionary_encode(),
        options=pa.array([[0.1, 2.0, None], [3.0, 4.0]], pa.list_(pa.float32())),
        answer_from_0=[1.0, 0.0],
        start=pa.array([0.1, float("nan")], pa.float32()),
        end=[timedelta(seconds=90.5), None],
        embedding=[[0.123456789] * 2000] * 2,
    )
    file = read_annotations(path)
    assert [(q.video, q.text, q.options, q.answer) for q in file.questions] == [
        ("101#t=0.1,90.5", "Q", ("0.1", "2", ""), 1),
        ("102", "Q", ("3", "4", ""), 0),
    ]
    assert file.columns.endswith("not used: video (binary), embedding")


def test_a_bad_parquet_row_is_named(tmp_path):
    with pytest.raises(InputError, match="row 2: question is empty"):
        read_annotations(write_parquet(tmp_path / "a.parquet", **usual_columns(2) | {"question": ["Q", None]}))


def test_shards_are_read_together_or_not_at_all(tmp_path):
    paths = [tmp_path / f"test-0000{number}-of-00002.parquet" for number in range(2)]
    write_parquet(paths[1], **usual_columns() | {"video": ["second"]})
    with pytest.raises(InputError, match="one of 2 shards, but its folder has 1"):
        read_annotations(paths[1])
    write_parquet(paths[0], **usual_columns())
    first, second = map(read_annotations, paths)
    assert [(q.id, q.video) for q in second.questions] == [("1", "v"), ("2", "second")]
    assert (first.sha256, first.questions[1].place) == (second.sha256, f"row 1 of {paths[1].name}")


def test_a_small_file_may_not_unpack_to_something_huge(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 300_000)
    monkeypatch.setattr(limits, "MAX_CELLS", 10_000)
    long = "x" * 5000
    too_large = [
        write_parquet(tmp_path / "a", **usual_columns(100) | {"notes": [long] * 100}),
        write_parquet(tmp_path / "b", **usual_columns(100) | {"notes": pa.array([long] * 100).dictionary_encode()}),
        write_workbook(tmp_path / "c.xlsx", [HEADER, *[[*ROW, long]] * 100]),
        edit_sheet(write_workbook(tmp_path / "d.xlsx", [HEADER]), b"<sheetData>", b" " * 400_000 + b"<sheetData>"),
    ]
    too_many = [
        write_parquet(tmp_path / "e", **usual_columns(3000)),
        edit_sheet(write_workbook(tmp_path / "f.xlsx", [HEADER, ROW]), b'<row r="2"', b'<row r="99999999999"'),
    ]
    for path in too_large + too_many:
        assert path.stat().st_size < 20_000
        with pytest.raises(InputError, match="unpacks to more" if path in too_large else "10,000 cells"):
            read_annotations(path)


@settings(max_examples=30)
@given(st.sampled_from(["a.xlsx", "a.parquet"]), st.floats(0.01, 0.99), st.booleans())
def test_damage_is_never_a_crash(tmp_path_factory, name, share, is_cut):
    path = tmp_path_factory.mktemp("damage") / name
    write_workbook(path, [HEADER, ROW]) if name == "a.xlsx" else write_parquet(path, **usual_columns())
    content = path.read_bytes()
    at = int(share * len(content))
    path.write_bytes(content[:at] + (b"" if is_cut else b"\xff" * 9 + content[at + 9 :]))
    try:
        questions = read_annotations(path).questions
    except InputError:
        return
    assert [question.options for question in questions] == [("x", "y")]


def test_reading_text_imports_neither_library(tmp_path):
    (tmp_path / "a.csv").write_text("video,question,options\nv,Q,x|y")
    code = (
        "import pathlib, sys; from qtgvqa.pipeline.datasets import reading, data_folder;"
        "reading.read_annotations(pathlib.Path('a.csv')); assert not {'pyarrow', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
