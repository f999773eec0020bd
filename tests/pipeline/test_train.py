import hashlib
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from qtgvqa.cache import CacheWriter, FeatureCache
from qtgvqa.pipeline.batches import feature_tables
from qtgvqa.pipeline.runs.checkpoints import load_checkpoint
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.training import epochs
from qtgvqa.pipeline.training.epochs import best_epoch
from qtgvqa.pipeline.training.history import HistoryWriter
from qtgvqa.pipeline.training.trainer import Trainer
from support.commands import qtgvqa
from support.datasets import FINGERPRINT, WIDTH, add_video, toy_rows, write_rows
from support.runs import assert_same_run, same_weights, weights


def test_it_learns_and_the_harder_type_gets_more_weight(toy):
    qtgvqa(*toy.train_command, "--epochs", 12)
    qtgvqa(*toy.eval_command)
    assert json.loads((toy.run / "metrics.json").read_text())["per_type"]["colour"]["accuracy"] == 100
    history = RunFolder(toy.run).read_history()
    first, last = (history[at]["train"]["per_type"] for at in (0, -1))
    assert first["coin"]["weight"] == first["colour"]["weight"] == 0.5
    assert last["coin"]["weight"] > 0.5 > last["colour"]["weight"]
    assert [epoch["train"]["learning_rate"] for epoch in history] == [0.01] * 10 + [0.005] * 2


def test_the_run_folder_records_how_it_was_made(toy):
    qtgvqa(*toy.train_command, "--seed", 5)
    folder = RunFolder(toy.run)
    manifest, history = folder.read_manifest(), folder.read_history()
    assert (manifest.config["seed"], manifest.cache.fingerprint) == (5, FINGERPRINT)
    assert manifest.annotations.sha256 == hashlib.sha256(toy.train.read_bytes()).hexdigest()
    assert manifest.code.model_dump(exclude_none=True).keys() == {"qtgvqa", "model_sha256", "torch"}
    assert load_checkpoint(folder.best)["epoch"] == best_epoch(history)["epoch"]
    board = EventAccumulator(str(folder.tensorboard)).Reload()
    for split, quantity in (("train", "weight"), ("train", "loss"), ("val", "accuracy")):
        logged = [event.value for event in board.Scalars(f"{split}/per_type/coin/{quantity}")]
        assert logged == pytest.approx([epoch[split]["per_type"]["coin"][quantity] for epoch in history])


def test_the_best_epoch_is_by_accuracy_then_loss():
    figures = [(50, 0.1), (70, 0.5), (70, 0.4), (60, 0.1)]
    assert (
        best_epoch([{"epoch": n, "val": {"avg_acc": a, "loss": b}} for n, (a, b) in enumerate(figures)])["epoch"] == 2
    )


def test_feature_statistics_leave_out_the_validation_videos(toy):
    qtgvqa(*toy.train_command)
    held_out = {int(record) // 2 for record in RunFolder(toy.run).read_inputs().val_record_ids}
    frames = FeatureCache(toy.cache).stacked_frames([f"{n}.mp4" for n in range(45) if n not in held_out])
    directions = frames / np.linalg.norm(frames.astype(float), axis=-1, keepdims=True)
    np.testing.assert_allclose(weights(toy.run)["frame_scaler.mean"], directions.mean((0, 1, 2)), atol=1e-6)


def test_validation_from_a_file_or_not_at_all(toy, tmp_path):
    qtgvqa(*toy.train_command, "--val", toy.test)
    assert RunFolder(toy.run).read_manifest().type_counts.train == {"colour": 45, "coin": 45}
    assert "chose its checkpoint on 36 of these 36" in qtgvqa(*toy.eval_command).stderr
    assert "cannot validate" in qtgvqa(*toy.train_command, "--val", toy.train, "--overwrite", status=2).stderr
    assert "Best epoch: 3" in qtgvqa(*toy.train_command, "--set", "val_share=0", "--overwrite").stdout
    assert "without validation" in (qtgvqa(*toy.eval_command) and (toy.run / "report.html").read_text())


def test_training_questions_never_validate(toy, tmp_path):
    val = write_rows(tmp_path / "val.jsonl", toy_rows([0, 1, 100]))
    assert "leaving out 4 questions" in qtgvqa(*toy.train_command, "--data", tmp_path).stderr
    manifest = RunFolder(toy.run).read_manifest()
    assert (manifest.validation.path, manifest.type_counts.val) == (str(val), {"colour": 1, "coin": 1})


def test_a_cache_too_large_for_memory_trains_alike(toy, tmp_path, monkeypatch):
    qtgvqa(*toy.train_command)
    monkeypatch.setattr(feature_tables, "MAX_RESIDENT_BYTES_ON_CPU", 0)
    qtgvqa(*toy.train_command, "--run", tmp_path / "streamed")
    assert same_weights(weights(toy.run), weights(tmp_path / "streamed"))


def test_the_averaged_weights_are_the_ones_kept_and_survive_a_stop(toy, tmp_path, monkeypatch):
    command = [*toy.train_command, "--set", "average_over=5", "--set", "val_share=0"]
    qtgvqa(*command, "--run", tmp_path / "undisturbed")
    add = HistoryWriter.add
    with monkeypatch.context() as patch:
        patch.setattr(HistoryWriter, "add", lambda self, *epochs: 1 / 0 if epochs else add(self))
        with pytest.raises(ZeroDivisionError):
            qtgvqa(*command)
    qtgvqa(*command)
    assert_same_run(toy.run, tmp_path / "undisturbed")
    best, last = weights(toy.run, "best.pt"), load_checkpoint(toy.run / "last.pt")
    assert torch.equal(best["gate"], last["average"][0])
    assert not torch.equal(best["gate"], last["model"]["gate"])


def test_seeds(toy, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        qtgvqa(*toy.train_command, "--run", tmp_path / name, "--seed", seed)
    assert same_weights(weights(tmp_path / "a"), weights(tmp_path / "b"))
    assert not same_weights(weights(tmp_path / "a"), weights(tmp_path / "c"))


@pytest.mark.parametrize("saves_before_stop", range(4))
def test_a_stopped_run_ends_as_an_undisturbed_one(toy, tmp_path, monkeypatch, saves_before_stop):
    qtgvqa(*toy.train_command, "--run", tmp_path / "undisturbed")
    save, allowed = epochs.save_checkpoint, [True] * saves_before_stop

    def save_or_stop(*arguments):
        if not allowed:
            raise KeyboardInterrupt
        allowed.pop()
        save(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(epochs, "save_checkpoint", save_or_stop)
        qtgvqa(*toy.train_command, status=1)
    assert "of 3 epochs" in qtgvqa(*toy.eval_command, status=2).stderr
    qtgvqa(*toy.train_command)
    assert_same_run(toy.run, tmp_path / "undisturbed")


def test_a_run_is_never_replaced_unasked(toy):
    qtgvqa(*toy.train_command)
    before = (toy.run / "last.pt").read_bytes()
    assert "already finished" in qtgvqa(*toy.train_command).stderr
    assert "seed is 0 against 1" in qtgvqa(*toy.train_command, "--seed", 1, status=2).stderr
    with CacheWriter(toy.cache, FINGERPRINT) as writer:
        add_video(writer, "0.mp4", np.ones((8, 16, WIDTH)))
    assert "features' checksum" in qtgvqa(*toy.train_command, status=2).stderr
    write_rows(toy.train, toy_rows(range(40)))
    assert "annotations' SHA-256" in qtgvqa(*toy.train_command, status=2).stderr
    assert (toy.run / "last.pt").read_bytes() == before
    qtgvqa(*toy.train_command, "--overwrite")
    assert (toy.run / "last.pt").read_bytes() != before


def test_another_programs_checkpoint_is_left_alone(toy):
    toy.run.mkdir()
    (toy.run / "best.pt").write_text("theirs")
    assert "best.pt" in qtgvqa(*toy.train_command, "--overwrite", status=2).stderr
    assert (toy.run / "best.pt").read_text() == "theirs"


def test_a_checkpoint_cannot_run_code(toy, tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    qtgvqa(*toy.train_command)
    for name, command in (("best.pt", toy.eval_command), ("last.pt", toy.train_command)):
        if name == "last.pt":
            (toy.run / "history.jsonl").unlink()  # only an unfinished run reads it
        torch.save({"model": Touches()}, toy.run / name)
        assert f"{name}: cannot load" in qtgvqa(*command, status=2).stderr
    assert not (tmp_path / "touched").exists()


def test_a_requeued_job_overwrites_only_once(toy, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    qtgvqa(*toy.train_command, "--overwrite")
    monkeypatch.setenv("SLURM_JOB_ID", "8")
    qtgvqa(*toy.train_command, "--overwrite", "--seed", 1)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert "seed is 1 against 0" in qtgvqa(*toy.train_command, "--overwrite", status=2).stderr


def test_the_overview_counts_what_the_splits_share(toy):
    write_rows(toy.test, [*toy_rows([0, 1, 100]), [999, *toy_rows([100])[0][1:]]])
    lines = qtgvqa(*toy.train_command, "--test", toy.test, "--set", "val_share=0").stderr.splitlines()
    assert [" ".join(line.split()) for line in lines[1:10]] == [
        "train test",
        "Questions 90 7",
        "colour 45 4",
        "coin 45 3",
        "Chance 41.7 40.5",
        "Videos 45 3",
        "also in train 2",
        "Repeated questions 0 1",
        "Questions also in train 4",
    ]


def test_one_job_at_a_time(toy):
    with RunFolder(toy.run).locked():
        assert "another job" in qtgvqa(*toy.train_command, status=2).stderr


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(toy, monkeypatch):
    train_epoch = Trainer.train_epoch

    def diverge_in_the_second(trainer, epoch, on_step):
        if epoch == 2:
            trainer.model.gate.data.fill_(torch.inf)
        return train_epoch(trainer, epoch, on_step)

    monkeypatch.setattr(Trainer, "train_epoch", diverge_in_the_second)
    assert "not finite in epoch 2" in qtgvqa(*toy.train_command, status=1).stderr
    assert all(tensor.isfinite().all() for tensor in weights(toy.run).values())


def test_what_the_cache_lacks_is_named(toy):
    write_rows(toy.train, toy_rows([0, 1, 77]))
    message = qtgvqa(*toy.train_command, status=2).stderr
    assert "77.mp4" in message
    assert "qtgvqa extract" in message
    write_rows(toy.train, [[0, "0.mp4", "A new question?", "U", "a", "b", "", "", 0]])
    assert "A new question?" in qtgvqa(*toy.train_command, status=2).stderr


def test_stage_two_loads_neither_clip_nor_a_decoder(toy):
    commands = [[str(word) for word in command] for command in (toy.train_command, toy.eval_command)]
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['av', 'decord', 'open_clip', 'huggingface_hub']))\n"
        "from qtgvqa.pipeline.cli import main\n"
        f"for command in {commands}: main(command, standalone_mode=False)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert (toy.run / "report.html").exists()


@pytest.mark.parametrize(("margin", "chosen"), [(0, 1), (1, 2), (3, 3), (4, 4)])
def test_a_later_epoch_wins_within_the_margin(margin, chosen):
    epochs = [
        {"epoch": number, "val": {"avg_acc": 100 * right / 30, "loss": number, "per_type": {"a": {"count": 30}}}}
        for number, right in enumerate([28, 27, 25, 24], 1)
    ]
    assert best_epoch(epochs, margin)["epoch"] == chosen
