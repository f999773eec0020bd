import json
import shutil
import subprocess
import sys

import pytest

from qtgvqa.pipeline.runs.folder import RunFolder
from support.commands import REPOSITORY, qtgvqa

DIGESTS = """
from qtgvqa.models.registry import model_class, source_digest
print(*(source_digest(model_class(name)) for name in ("qtg", "qtg-plus")))
"""


def test_an_edit_changes_the_digest_of_just_the_models_that_use_the_file(tmp_path):
    models = shutil.copytree(REPOSITORY / "models", tmp_path / "qtgvqa/models")

    def digests_after_editing(name):
        with (models / name).open("a") as file:
            file.write("# edited\n")
        return subprocess.check_output([sys.executable, "-c", DIGESTS], cwd=tmp_path, text=True).split()

    first = digests_after_editing("baselines/blind.py")
    second = digests_after_editing("qtg/decoder.py")
    assert (first[0] == second[0], first[1] == second[1]) == (False, True)


def test_what_another_release_recorded_is_kept_and_raises_no_doubt(toy):
    qtgvqa(*toy.train_command)
    folder = RunFolder(toy.run)
    stored = json.loads(folder.manifest_path.read_text())
    stored["code"] = {"qtgvqa": "0.3.0", "source_sha256": "of the whole source", "torch": "2.14"}
    folder.manifest_path.write_text(json.dumps(stored))
    folder.write_manifest(folder.read_manifest())
    assert json.loads(folder.manifest_path.read_text())["code"]["source_sha256"] == "of the whole source"
    assert "has changed" not in qtgvqa(*toy.eval_command).stderr


@pytest.mark.parametrize(("key", "value"), [("types", None), ("cache", {}), ("width", "wide"), ("config", {})])
def test_a_damaged_manifest_is_named(toy, key, value):
    qtgvqa(*toy.train_command)
    path = toy.run / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    assert f"{path}: missing, damaged" in qtgvqa(*toy.eval_command, status=2).stderr
