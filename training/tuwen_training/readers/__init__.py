"""Data sets in each layout that Tuwen reads."""

from pathlib import Path

from tuwen_models.errors import InputError
from tuwen_models.images import is_photo
from tuwen_training.datasets import Dataset
from tuwen_training.readers import daquar, vqa_json
from tuwen_training.readers.folders import PHOTO_SUFFIXES, read_files, read_folder
from tuwen_training.readers.rows import SUFFIXES
from tuwen_training.readers.table import read_table

FOLDER_TABLE = "captions.csv"


def reading_warnings(dataset: Dataset) -> list[str]:
    tables = [name for name in dataset.ignored if name.lower().endswith(SUFFIXES)]
    unused = [f"Ignored {name}. To use that table, give its own path." for name in tables]
    return unused + dataset.label_warnings()


def read_dataset(path: Path) -> Dataset:
    if not path.exists():
        raise InputError("no_dataset", f"{path} does not exist.")
    if (path / FOLDER_TABLE).is_file():
        return read_table(path / FOLDER_TABLE)
    if files := daquar.find(path):
        return daquar.read(files)
    if files := vqa_json.find(path):
        return vqa_json.read(files)
    if path.is_dir():
        return read_folder(path)
    if path.suffix.lower() in SUFFIXES:
        return read_table(path)
    if path.suffix.lower() in PHOTO_SUFFIXES or is_photo(path):
        return read_files(path.parent, [path])
    raise InputError(
        "no_dataset",
        f"{path} is not a folder, a photo, a table ({', '.join(SUFFIXES)}), a VQA questions file "
        "(*questions.json) or a DAQUAR file (qa.*.txt).",
    )
