"""The official JSON of VQA v1 and v2 (Antol et al. 2015; Goyal et al. 2017)."""

import re
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, TypedDict

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from tuwen_models.errors import InputError, describe
from tuwen_training.datasets import Dataset, Entry, Question, Split
from tuwen_training.readers.files import composed, photos_under, read_text

# The official tools keep each kind of file in a folder of its own.
_FOLDERS = (".", "Questions", "questions", "Annotations", "annotations")
_SPLITS: tuple[Split, ...] = ("train", "val", "test")


class _Asked(TypedDict):
    image_id: int
    question_id: int
    question: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Vote(TypedDict):
    answer: str


class _Optional(TypedDict, total=False):
    data_subtype: str
    answer_type: str | None
    multiple_choice_answer: str | None


class _Answered(_Optional):
    question_id: int
    answers: Annotated[list[_Vote], Field(min_length=1)]


class _QuestionsFile(_Optional):
    questions: list[_Asked]


class _AnnotationsFile(TypedDict):
    annotations: list[_Answered]


def find(path: Path) -> list[Path]:
    """The questions files. v1's multiple-choice files repeat the open-ended questions."""
    if path.is_file():
        return [path] if path.match("*questions.json") else []
    files = [f for f in _named(path, "*questions.json") if "MultipleChoice" not in f.name]
    # A folder of photos may hold some other questions.json.
    return [f for f in files if "OpenEnded" in f.name or _named(path, _annotations_name(f))]


def read(files: list[Path]) -> Dataset:
    root = files[0].absolute().parent
    root = root.parent if root.name in _FOLDERS else root
    photos: dict[int, list[Path]] = {}
    for path in photos_under(root):
        if number := re.search(r"^\d+$|(?<=_)\d{12}$", path.stem):
            photos.setdefault(int(number[0]), []).append(path)

    dataset = Dataset()
    entries: dict[tuple[Split, int], Entry] = {}
    known: dict[int, tuple[int, str]] = {}
    for file in files:
        content = _parse(file, _QuestionsFile)
        subtype = content.get("data_subtype", file.name)
        split: Split = next((name for name in _SPLITS if name in subtype), "train")
        annotations = _annotations(root, file, required=split != "test")
        for asked in content["questions"]:
            id, image = asked["question_id"], asked["image_id"]
            where, text = f"{file.name}, question {id}", composed(asked["question"])
            if id in known:  # test-dev is part of test.
                if known[id] != (image, text):
                    dataset.problems.append(f"{where}: Another question has this question_id.")
                continue
            known[id] = image, text
            if annotations is not None and id not in annotations:
                dataset.problems.append(f"{where}: The annotations hold no answers to it.")
                continue
            if (split, image) not in entries:
                path = _photo(root, content.get("data_subtype", ""), image, photos.get(image, []))
                name = path.relative_to(root).as_posix()
                entries[split, image] = Entry(f"{where} ({name})", name, path, split=split)
            question = Question(where, text, id=id, metadata={"question_id": id})
            if annotations is not None:
                _add_answers(question, annotations[id])
            entries[split, image].questions.append(question)

    dataset.photos = list(entries.values())
    if {split for split, _ in entries} in ({"train"}, {"val"}):
        for entry in dataset.photos:  # A lone part serves for training and for scoring alike.
            entry.split = None
    return dataset


def _photo(root: Path, subtype: str, number: int, numbered: list[Path]) -> Path:
    """The file with the official name or the bare number. Other sets reuse the numbers.

    Without one, a path that does not exist, so that the photo is reported under that name.
    """
    part = subtype.replace("-dev", "")
    official = [path for path in numbered if f"{part}_{number:012}" in path.stem]
    bare = [path for path in numbered if path.stem.isdigit()]
    for found in (official, [path for path in bare if part in path.parts], bare):
        if len({path.name for path in found}) == 1 and (found is official or len(found) == 1):
            return found[0]
    return root / part / f"COCO_{part}_{number:012}.jpg"


def _annotations_name(questions: Path) -> str:
    name = re.sub("OpenEnded_|MultipleChoice_", "", questions.name)
    return name.removesuffix("questions.json") + "annotations.json"


def _annotations(root: Path, questions: Path, required: bool) -> dict[int, _Answered] | None:
    name = _annotations_name(questions)
    for folder in _FOLDERS:
        if (file := root / folder / name).is_file():
            answered = _parse(file, _AnnotationsFile)["annotations"]
            return {each["question_id"]: each for each in answered}
    if required:
        raise InputError(
            "bad_table", f"The answers to {questions} are missing. Put {name} beside it."
        )
    return None


def _add_answers(question: Question, answered: _Answered) -> None:
    question.votes = tuple(
        sys.intern(composed(vote["answer"].strip())) for vote in answered["answers"]
    )
    commonest = Counter(question.votes).most_common(1)[0][0]
    question.answer = answered.get("multiple_choice_answer") or commonest
    question.answer_type = answered.get("answer_type")
    question.metadata |= {"answer_type": question.answer_type, "answers": list(question.votes)}


def _named(root: Path, pattern: str) -> list[Path]:
    found = {file.name: file for folder in _FOLDERS for file in (root / folder).glob(pattern)}
    return [found[name] for name in sorted(found) if not name.startswith(".")]


def _parse[T](file: Path, layout: type[T]) -> T:
    try:
        return TypeAdapter(layout).validate_json(read_text(file))
    except ValidationError as error:
        raise InputError(
            "bad_table", f"{file} is not in VQA's official layout: {describe(error.errors()[:3])}."
        ) from None
