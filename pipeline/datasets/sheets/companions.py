"""Benchmarks whose questions are spread over several files: a file for each task, or the answers apart."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.rows import as_text, digest, read_bytes
from qtgvqa.pipeline.datasets.sheets.table import Table

_EGOSCHEMA_QUESTIONS = "questions.json"
_EGOSCHEMA_ANSWERS = "subset_answers.json"
_MVBENCH_FOLDERS = {
    "star/Charades_v1_480": "action_sequence action_prediction object_interaction",
    "ssv2_video": "action_antonym",
    "Moments_in_Time_Raw/videos": "fine_grained_action",
    "FunQA_test/test": "unexpected_action",
    "clevrer/video_validation": (
        "object_existence moving_direction moving_count moving_attribute counterfactual_inference"
    ),
    "perception/videos": "object_shuffle action_count state_change character_order",
    "sta/sta_video": "action_localization",
    "scene_qa/video": "scene_transition",
    "nturgbd": "fine_grained_pose",
    "vlnqa": "egocentric_navigation",
    "tvqa/frames_fps3_hq": "episodic_reasoning",
}
# The folder of each task's videos. MLVU's two other tasks ask for free text.
_MVBENCH = {task: folder for folder, tasks in _MVBENCH_FOLDERS.items() for task in tasks.split()}
_MLVU = {task: task for task in "1_plotQA 2_needle 3_ego 4_count 5_order 6_anomaly_reco 7_topic_reasoning".split()}

_Read = Callable[[Path], Table]


def read_with_companions(path: Path, read: _Read) -> Table:
    if tasks := tasks_in(path):
        return _joined_tasks(path, tasks, read)
    if path.name == _EGOSCHEMA_ANSWERS:
        return _answered_subset(path, read)
    table = read(path)
    answers = path.with_name(_EGOSCHEMA_ANSWERS)
    if path.name == _EGOSCHEMA_QUESTIONS and "answer" not in table.columns and answers.is_file():
        table.remarks.append(f"it has no answers. To score the questions that have public ones, give {answers}.")
    return table


def tasks_in(folder: Path) -> Mapping[str, str]:
    """All those of the benchmark that has files in the folder, and none for any other path."""
    for tasks in (_MVBENCH, _MLVU):
        if folder.is_dir() and any((folder / f"{task}.json").is_file() for task in tasks):
            return tasks
    return {}


def _refuse_timed_pictures(table: Table) -> None:
    if table.path.stem != "episodic_reasoning" or not {"video", "start", "end"} <= set(table.columns):
        return
    if not any(video.endswith(".mp4") for video in table.column("video")):
        raise InputError(
            f"{table.path}: this task of MVBench asks about seconds within folders of pictures, which have no times. "
            "Make each folder an .mp4 of 3 frames a second and name those, or move the file away to leave the task out."
        )


def _joined_tasks(folder: Path, tasks: Mapping[str, str], read: _Read) -> Table:
    present = [task for task in sorted(tasks) if (folder / f"{task}.json").is_file()]
    parts = [_task_table(folder / f"{task}.json", tasks[task], read) for task in present]
    table = Table(folder, digest(*(f"{part.path.name} {part.sha256}".encode() for part in parts)))
    table.header = parts[0].header
    table.spellings = {name: spelling for part in parts for name, spelling in part.spellings.items()}
    table.columns = list(table.spellings)
    blanks = dict.fromkeys(table.columns, "")
    for part in parts:
        where = f" of {part.path.name}"
        table.rows += [(place + where, blanks | row) for place, row in part.rows]
        table.oddities |= {(place + where, name): oddity for (place, name), oddity in part.oddities.items()}
        table.nans = {name: place + where for name, place in part.nans.items()} | table.nans
    if absent := sorted(tasks.keys() - set(present)):
        table.remarks.append(f"it holds {len(present)} of the {len(tasks)} tasks, and lacks {', '.join(absent)}.")
    return table


def _task_table(path: Path, video_folder: str, read: _Read) -> Table:
    """With the id, the type and the folder that the file leaves to its name."""
    table = read(path)
    if table.problems:
        table.raise_problems()
    if "video" not in table.columns:
        raise InputError(f"{path}: lacks the column video, which the authors' file has")
    _refuse_timed_pictures(table)
    table.add_column("video", [video and f"{video_folder}/{video}" for video in table.column("video")])
    table.add_column("id", [f"{path.stem}_{number}" for number in range(1, len(table.rows) + 1)])
    if "question_type" not in table.columns:
        table.add_column("question_type", [path.stem] * len(table.rows))
    return table


def _answered_subset(path: Path, read: _Read) -> Table:
    """EgoSchema's answers stand for the tenth of its questions that they cover."""
    content = read_bytes(path)
    try:
        answers = json.loads(as_text(content, path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from error
    if not isinstance(answers, dict):
        raise InputError(f'{path}: is not in EgoSchema\'s form, {{"Q_UID": 0}}')
    questions = path.with_name(_EGOSCHEMA_QUESTIONS)
    if not questions.is_file():
        raise InputError(f"{path}: holds only answers, and needs EgoSchema's {questions.name} beside it")
    table = read(questions)
    if unknown := sorted(answers.keys() - {row.get("q_uid") for _, row in table.rows}):
        raise InputError(f"{path}: {len(unknown):,} of its ids, such as {unknown[0]!r}, are no q_uid in {questions}")
    table.remarks.append(
        f"these are the {len(answers):,} answered questions of the {len(table.rows):,} in {questions}."
    )
    table.rows = [(place, row) for place, row in table.rows if row.get("q_uid") in answers]
    table.add_column("answer", [str(answers[q_uid]) for q_uid in table.column("q_uid")])
    table.sha256 = digest(table.sha256.encode(), content)
    return table
