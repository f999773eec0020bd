import re
import tomllib

import pytest

from qtgvqa.pipeline.config import make_config
from qtgvqa.pipeline.demo.generate import generate
from support.commands import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / name).read_text(), re.DOTALL)


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    generate(tmp_path / "data/demo-small", training_videos=8, test_videos=2, frames=2)
    for example in blocks("cli.md", "python") + blocks("cache.md", "python"):
        exec(example, {})
    assert "0 (8, 16, 512)" in capsys.readouterr().out


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(
        r"^\| `([a-z_]+)` \| `?([\w.]+)`? \|", (REPOSITORY / "docs/settings.md").read_text(), re.MULTILINE
    )
    assert dict(rows) == {key: str(value).lower() for key, value in make_config({}).as_flat_dict().items()}
    assert not make_config(tomllib.loads(blocks("settings.md", "toml")[0])).model.masked_frames


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]
