"""No command destroys results, or files that it did not write."""

import hashlib
import json
import shutil

import pytest

from support.commands import REPOSITORY, contents, qtgvqa
from support.datasets import HEADER, toy_rows, write_rows


@pytest.fixture
def evaluated(toy):
    qtgvqa(*toy.train_command)
    qtgvqa(*toy.eval_command)
    return toy


@pytest.fixture
def unanswered(tmp_path):
    return write_rows(tmp_path / "open.jsonl", [row[:-1] for row in toy_rows(range(100, 118))], HEADER[:-1])


def stamps(folder):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.rglob("[!.]*") if path.is_file()}


def test_results_say_which_run_and_file_they_are_of(evaluated):
    checkpoint = hashlib.sha256((evaluated.run / "best.pt").read_bytes()).hexdigest()
    for name in ("metrics.json", "evaluation.json"):
        stated = json.loads((evaluated.run / name).read_text())
        assert stated["run"] == {"path": str(evaluated.run), "model": "qtg", "seed": 0, "checkpoint_sha256": checkpoint}
        assert stated["annotations"]["path"] == str(evaluated.test)
    assert checkpoint in (evaluated.run / "report.html").read_text()


def test_one_files_results_are_kept_when_another_is_evaluated(evaluated, unanswered):
    before = contents(evaluated.run)
    result = qtgvqa(*evaluated.eval_command, "--annotations", unanswered)
    [earlier] = evaluated.run.glob("earlier/test-*")
    assert str(earlier) in result.stderr
    assert {"metrics.json", "report.html", "predictions.csv"} < {path.name for path in earlier.iterdir()}
    assert contents(earlier).items() <= before.items()
    assert (evaluated.run / "predictions.csv").read_bytes() == (earlier / "predictions.csv").read_bytes()
    assert not (evaluated.run / "metrics.json").exists()  # it would be taken for the new file's


def test_out_keeps_other_peoples_files(evaluated, unanswered, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for name in ("metrics.json", "report.html", "submission-star.json"):
        (out / name).write_text("mine")
    mine = contents(out)
    assert "metrics.json" in qtgvqa(*evaluated.eval_command, "--out", out, status=2).stderr
    assert contents(out) == mine
    for _ in range(2):
        qtgvqa(*evaluated.eval_command, "--out", out, "--annotations", unanswered)
    assert mine.items() < contents(out).items()


def test_results_do_not_go_into_another_runs_folder(evaluated, tmp_path):
    other = shutil.copytree(evaluated.run, tmp_path / "other")
    assert "holds another run" in qtgvqa(*evaluated.eval_command, "--out", other, status=2).stderr


def test_a_run_without_checkpoints_is_not_replaced_unasked(evaluated):
    for path in evaluated.run.glob("*.pt"):
        path.unlink()
    before = contents(evaluated.run)
    assert "seed is 0 against 1" in qtgvqa(*evaluated.train_command, "--seed", 1, status=2).stderr
    assert "is missing" in qtgvqa(*evaluated.train_command, status=2).stderr
    assert "best.pt is missing" in qtgvqa(*evaluated.eval_command, status=2).stderr
    assert contents(evaluated.run) == before
    qtgvqa(*evaluated.train_command, "--seed", 1, "--overwrite")
    assert [path.parent.parent.name for path in evaluated.run.rglob("metrics.json")] == ["earlier"]


def test_a_finished_run_serves_without_last_pt_and_is_never_rewritten(evaluated):
    for _ in range(2):
        before = stamps(evaluated.run)
        assert "already finished" in qtgvqa(*evaluated.train_command).stderr
        qtgvqa(*evaluated.eval_command)
        assert stamps(evaluated.run) == before
        (evaluated.run / "last.pt").unlink(missing_ok=True)


def test_the_results_of_an_older_release_are_kept(tmp_path):
    stored = REPOSITORY / "tests/stored/run-format-2"
    copy = shutil.copytree(stored, tmp_path / "copy")
    qtgvqa("eval", "--annotations", copy / "train.jsonl", "--cache", copy / "cache", "--run", copy / "run")
    [kept] = copy.glob("run/earlier/*/predictions.csv")
    assert kept.read_bytes() == (stored / "run/predictions.csv").read_bytes()


def test_a_record_from_elsewhere_cannot_reach_outside_its_folder(evaluated, unanswered):
    path = evaluated.run / "evaluation.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"files": ["../train.jsonl"]}))
    assert "no record of" in qtgvqa(*evaluated.eval_command, status=2).stderr
    path.write_text(json.dumps(record | {"label": "../../up"}))
    qtgvqa(*evaluated.eval_command, "--annotations", unanswered)
    assert len(list(evaluated.run.glob("earlier/*/metrics.json"))) == 1
