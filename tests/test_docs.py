import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.cli.setting_layers import gather_settings
from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.datasets.reading import read_annotations
from qtgvqa.pipeline.demo.generate import generate
from qtgvqa.pipeline.studies.paper import PRINTED
from support.commands import REPOSITORY, qtgvqa, words_from_make
from support.datasets import read_csv
from support.videos import write_video

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / name).read_text(), re.DOTALL)


def run_commands(block):
    return [qtgvqa(*shlex.split(line)[1:]) for line in block.replace("\\\n", "").splitlines()]


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    generate(tmp_path / "data/demo-small", training_videos=8, test_videos=2, frames=2)
    for example in blocks("cli.md", "python") + blocks("cache.md", "python") + blocks("own-loop.md", "python")[:1]:
        exec(example, {})
    assert "0 (8, 16, 512)" in capsys.readouterr().out

    Path("runs/from-python").rename("runs/demo-small")
    exec(blocks("ask.md", "python")[0], asked := {})
    [shown] = run_commands(blocks("ask.md", "sh")[0])
    assert f"{max(asked['answer'].probabilities):.1%}  {asked['answer'].answer}" in shown.stdout

    Path("my_model.py").write_text(blocks("models.md", "python")[0])
    assert "Avg-acc" in run_commands(blocks("models.md", "sh")[0])[1].stdout
    assert "--model" in qtgvqa("eval", "--data", "data/demo-small", "--run", "runs/mine", status=2).stderr


@pytest.mark.usefixtures("tiny_by_default")
def test_the_walk_through_with_own_footage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header, *examples = blocks("own-footage.md", "csv")[0].splitlines()
    rows = [row.replace("north", f"{site}a").replace("south", f"{site}b") for site in range(3) for row in examples]
    for number, row in enumerate(rows):
        write_video(tmp_path / "junction/videos" / row.partition(",")[0], 1, first=number)
    Path("junction/questions.csv").write_text("\n".join([header, *rows]))
    write_video(tmp_path / "new-videos/1.mp4", 1)
    for block in blocks("own-footage.md", "sh"):
        run_commands(block)
    page = (REPOSITORY / "docs/own-footage.md").read_text()
    assert [path for path in re.findall(r"`((?:runs|data)/[\w./-]+)`", page) if not Path(path).exists()] == []
    assert read_csv(Path("answers.csv"))[0]["answer"] in ("Yes", "No")


@pytest.mark.usefixtures("tiny_by_default")
def test_the_walk_through_of_the_paper(tmp_path, monkeypatch):
    """Each study is cut to one row beside its reference, with one seed and one epoch."""
    monkeypatch.chdir(tmp_path)
    generate(tmp_path / "sutd", training_videos=2, test_videos=1, frames=2)
    Path("sutd/videos").rename("sutd/compressed_videos")
    Path("sutd/annotations").mkdir()
    for split in ("train", "test"):
        Path(f"sutd/{split}.jsonl").rename(f"sutd/annotations/R2_{split}.jsonl")
    rows = {
        "ablation": "no-autoregression",
        "baselines": "qtg,clip",
        "plugin": "efficient-videoqa",
        "generalization": "clip",
    }
    for line in "".join(blocks("reproducing.md", "sh")).splitlines():
        command = words_from_make(*shlex.split(line)[1:], folder=tmp_path)
        if command[0] == "study":
            command += ["--seeds", 1, "--models", rows[command[1]]]
        qtgvqa(*command, *(["--epochs", 1] if command[0] in ("train", "study") else []))
    assert Path("runs/sutd/report.html").exists()
    tables = "".join(Path(f"runs/sutd-study/{study}.md").read_text() for study in rows)
    assert set(re.findall(r"## Table (\d)", tables)) == set("1345")
    assert "blank options can be chosen" in tables


def test_the_papers_figures_are_those_of_the_tables():
    rows = re.findall(r"\| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|", (REPOSITORY / "docs/reproducing.md").read_text())
    variants = "clip-template", "tem-adapter", "qtg", "qtg-no-type-guidance", "qtg-no-autoregression"
    assert [tuple(map(float, row)) for row in rows] == [PRINTED[name][-3:] for name in variants]


def test_the_plug_in_example_trains_the_guidance():
    exec(blocks("own-loop.md", "python")[1], names := {})
    assert len(names["guidance"].awmtl.weights.unique()) == 3
    assert names["guidance"](names["types"]).abs().min() > 0


def test_the_spreadsheet_example(tmp_path):
    (tmp_path / "a.csv").write_text(blocks("data.md", "csv")[0])
    assert [q.options[q.answer] for q in read_annotations(tmp_path / "a.csv").questions] == ["white", "Yes"]


def test_every_setting_is_listed_with_its_default():
    def rows(text):
        return dict(re.findall(r"^\| `([a-z_]+)` \| ?`?([\w.]*)`? \|", text, re.MULTILINE))

    def defaults(model):
        return {key: str(value).lower() for key, value in make_config({"model": model}).as_flat_dict().items()}

    general, plus = (REPOSITORY / "docs/settings.md").read_text().split("## qtg-plus")
    assert rows(general) == defaults("qtg")
    assert rows(plus) | {"model": "qtg-plus"} == dict(defaults("qtg-plus").items() - defaults("qtg").items())
    assert not make_config(tomllib.loads(blocks("settings.md", "toml")[0])).model.masked_frames


def test_every_model_is_listed_with_its_defaults():
    row = r"^\| `([a-z-]+)`[ †]*\|[^|]+\| ?([\d.]*) \| (\d+) \|(.*)\|"
    rows = re.findall(row, (REPOSITORY / "docs/models.md").read_text(), re.MULTILINE)
    assert {name for name, *_ in rows} == MODELS.keys()
    for name, rate, epochs, own in rows:
        listed = [f"epochs={epochs}", *[f"learning_rate={rate}"] * bool(rate), *re.findall(r"`(\w+=.*?)`", own)]
        assert make_config(*gather_settings([], None, listed, {"model": name})) == make_config({"model": name})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(errors="replace"), re.MULTILINE)
        assert anchor in ["", *(heading.lower().replace(" ", "-").replace("'", "") for heading in headings)]
