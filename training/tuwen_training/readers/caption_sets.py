"""The caption files of COCO (Chen et al. 2015) and Flickr8k (Hodosh et al. 2013), as rows."""

import re
from pathlib import Path
from typing import TypedDict

from pydantic import TypeAdapter, ValidationError

from tuwen_models.errors import InputError, describe
from tuwen_training.readers.files import read_text
from tuwen_training.readers.rows import Rows, object_rows, parse_json

_TOKEN_LINE = re.compile(r"\s*(.+?)#\d+\s+(.*)")
_FLICKR_SPLITS = ("train", "dev", "test")


class _Photo(TypedDict):
    id: int | str
    file_name: str


class _Caption(TypedDict):
    image_id: int | str
    caption: str | None


class _Coco(TypedDict):
    images: list[_Photo]
    annotations: list[_Caption]


def json_rows(path: Path, notes: list[str]) -> Rows:
    """COCO's layout, or a list of rows."""
    try:
        content = parse_json(read_text(path))
        if isinstance(content, list):
            items = [(f"item {n}", each) for n, each in enumerate(content, start=1)]
            return object_rows(path, items, notes)
        return _coco_rows(TypeAdapter(_Coco).validate_python(content))
    except ValidationError as error:
        cause = f"is neither a list of rows nor COCO's captions: {describe(error.errors()[:3])}"
    except (ValueError, RecursionError) as error:
        cause = f"is not JSON ({error}). If each line is an object, name it .jsonl"
    raise InputError("bad_table", f"{path} {cause}.")


def _coco_rows(content: _Coco) -> Rows:
    names: dict[str, set[str]] = {}
    for number, photo in enumerate(content["images"], start=1):
        names.setdefault(str(photo["id"]), set()).add(photo["file_name"])
        yield f"image {number}", {"image": photo["file_name"]}
    for number, each in enumerate(content["annotations"], start=1):
        place, found = f"annotation {number}", names.get(str(each["image_id"]), set())
        if len(found) == 1:
            yield place, {"image": min(found), "caption": each["caption"]}
        else:
            detail = f"{len(found)} of the `images` have its image_id {each['image_id']}."
            yield place, InputError("bad_row", detail)


def is_token_file(path: Path) -> bool:
    """Its lines are as in `1000268201.jpg#0<tab>A child climbs some stairs .`"""
    lines = read_text(path).split("\n", 20)[:20]
    return any(re.match(r"[^\t,;]+\.\w+#\d+\s", line) for line in lines)


def token_rows(path: Path) -> Rows:
    """The official lists beside it give the splits."""
    splits = {
        name: split
        for split in _FLICKR_SPLITS
        for file in path.parent.glob(f"Flickr_8k.{split}Images.txt")
        for name in read_text(file).split()
    }
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if found := _TOKEN_LINE.fullmatch(line):
            row = {"image": found[1], "caption": found[2], "split": splits.get(found[1], "")}
            yield f"line {number}", row
        elif line.strip():
            detail = "It must be a photo's name, # and a number, a tab, and the caption."
            yield f"line {number}", InputError("bad_row", detail)
