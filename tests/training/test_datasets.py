import json

import pytest

from tests.support import shape
from tuwen_models.errors import InputError
from tuwen_training.features import distinct_samples
from tuwen_training.readers import read_dataset
from tuwen_training.splits import train_and_validation

CLEAN = """image,caption,label,price
x/a.jpg,"A dog, running",dog,5
x/a.jpg,Café,pet,5
b.jpg,A cat,cat,
"""
EXPECTED = [
    ("x/a.jpg", ["A dog, running", "Café"], ["dog", "pet"], {"price": "5"}),
    ("b.jpg", ["A cat"], ["cat"], {}),
]


@pytest.fixture
def read(tmp_path):
    def written(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(tmp_path / name)

    return written


def photos(dataset):
    return [(p.name, [c.text for c in p.captions], p.labels, p.metadata) for p in dataset.photos]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("dog; ", "dog, "),
        CLEAN.replace(",", "\t").replace("dog\t ", "dog, "),
        CLEAN.replace("image,caption,label", " Image , CAPTION,Labels"),
        "My photos,,,\n,,,\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("x/", ".\\x\\"),
        CLEAN.replace("é", "e\u0301"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    dataset = read(content)
    assert (photos(dataset), dataset.problems) == (EXPECTED, [])


def test_json_lines_take_lists(read):
    rows = [{"image": n, "caption": c, "label": labels, **meta} for n, c, labels, meta in EXPECTED]
    assert photos(read("\n".join(map(json.dumps, rows)), "table.jsonl")) == EXPECTED


def test_a_bad_row_is_named_and_shifts_no_other(read):
    dataset = read(
        "image,caption,split\na.jpg,A dog,tset\nb.jpg,A cat,train,more\nc.jpg,A cow,val\n"
    )
    assert [(p.name, p.captions[0].text, p.split) for p in dataset.photos] == [
        ("c.jpg", "A cow", "val")
    ]
    assert [problem.split(":")[0] for problem in dataset.problems] == [
        "table.csv, line 2",
        "table.csv, line 3",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "line 3: the text is not UTF-8"),
        ("a,b\n1,2\n", "no header row"),
        ("image,caption,Caption\n", "two columns"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_folder_means_its_table_or_else_its_photos(read, tmp_path):
    (tmp_path / "trip").mkdir()
    for name in ("trip/a.JPG", "notes.txt", "LICENSE", ".DS_Store"):
        (tmp_path / name).touch()
    (tmp_path / "scan").write_bytes(shape("circle"))
    dataset = read_dataset(tmp_path)
    assert [photo.name for photo in dataset.photos] == ["scan", "trip/a.JPG"]
    assert dataset.ignored == ["LICENSE", "notes.txt"]
    read(CLEAN, "captions.csv")
    assert photos(read_dataset(tmp_path)) == EXPECTED


def test_a_copy_of_a_test_photo_is_not_trained_on(read, tmp_path, quiet):
    for name, content in (("a", "same"), ("b", "same"), ("c", "other"), ("d", "third")):
        (tmp_path / name).write_text(content)
    dataset = read("image,split\na,train\nb,test\nc,train\nd,val\n")
    train, validation = train_and_validation(distinct_samples(dataset.photos, quiet))
    assert [[s.entry.name for s in part] for part in (train, validation)] == [["c"], ["d"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("source,caption\n,A cat\na.JPG,A dog\n", "Call that column `image`"),
        ("external_id,caption\n1,A cat\n1,A dog\n", "taken by table.csv, line 2"),
    ],
)
def test_a_caption_that_would_be_misfiled_is_named(read, content, cause):
    dataset = read(content)
    assert [caption.text for caption in dataset.loose_captions] == ["A cat"]
    assert cause in dataset.problems[0]


def test_labels_that_look_alike_are_reported(read):
    assert read(CLEAN).label_warnings() == []
    (warning,) = read(CLEAN.replace(",pet,", ",Dog.,")).label_warnings()
    assert "'Dog.' and 'dog'" in warning


def test_a_path_that_cannot_be_reached_is_not_called_missing(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="symbolic links"):
        read_dataset(tmp_path / "loop")
