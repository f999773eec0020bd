import pytest

from qtgvqa.pipeline.cli.setting_layers import gather_settings
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.config import make_config


def test_the_defaults_are_the_papers_schedule():
    paper = {
        "epochs": 50,
        "batch_size": 128,
        "learning_rate": 1e-4,
        "halve_every": 10,
        "max_gradient_norm": 12,
    }
    assert make_config({}).as_flat_dict().items() >= paper.items()


def test_later_sources_win(tmp_path):
    (tmp_path / "a.toml").write_text("decoder_layers = 2\nseed = 1\nepochs = 1\nalpha = 1")
    assignments = ["seed=2", "epochs=2", "next_frame=False", "learning_rate=3e-4"]
    config = make_config(
        *gather_settings(["wide-decoder"], tmp_path / "a.toml", assignments, {"epochs": 3, "seed": None})
    )
    expected = {
        "decoder_width": 256,
        "decoder_layers": 2,
        "seed": 2,
        "epochs": 3,
        "next_frame": False,
        "alpha": 1.0,
    }
    assert config.as_flat_dict().items() >= (expected | {"learning_rate": 3e-4}).items()
    assert make_config(config.as_flat_dict()) == config


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("learning_rat=1", "did you mean learning_rate"),
        ("epochs=0", "--set epochs=0: epochs must be a whole number from 1"),
        ("epochs=1.5", "whole number"),
        ("epochs=true", "whole number"),
        ("margin=nan", "a number from 0"),
        ("margin=inf", "a number from 0"),
        ("next_frame=0", "true or false"),
        ("val_unit=clip", "one of auto, video, question"),
        ("decoder_heads=7", "multiple of decoder_heads"),
        ("model=other", "choose from qtg"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_bad_settings_are_refused(assignment, cause):
    with pytest.raises(InputError, match=cause):
        make_config(*gather_settings([], None, [assignment], {}))
