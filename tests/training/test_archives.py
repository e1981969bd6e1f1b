import io
import zipfile

import pytest
from openpyxl import Workbook

from tests.support import shape, zipped
from tuwen_models.errors import InputError
from tuwen_training.readers.archives import check_archive, read_archive

PHOTO = shape("circle")


def packed(files):
    return zipped(files)["archive"][1]


@pytest.fixture
def read(tmp_path):
    def run(data, table=""):
        check_archive(io.BytesIO(data), table, max_bytes=100_000)
        (tmp_path / "upload.zip").write_bytes(data)
        return read_archive(tmp_path / "upload.zip", table, tmp_path / "unpacked")

    return run


def unflagged(data):
    """As macOS writes names: in UTF-8, without the flag that says so."""
    return data.replace(b"\x00\x00\x08\x00\x00", b"\x00\x00\x00\x00\x00")


TABLE = "image,caption\npics/café.png,A circle.\n"


@pytest.mark.parametrize(
    "data",
    [
        packed({"captions.csv": TABLE, "pics/café.png": PHOTO}),
        packed({"top/": "", "top/mine.csv": TABLE, "top/pics/café.png": PHOTO}),
        packed({"top\\captions.csv": TABLE, "top\\pics\\café.png": PHOTO, "top\\old.csv": ""}),
        unflagged(
            packed({"a.csv": TABLE, "pics/cafe\u0301.png": PHOTO, "__MACOSX/._a.csv": "\0\5\26"})
        ),
    ],
    ids=["flat", "in a folder", "windows", "macos"],
)
def test_zips_as_people_make_them_read_the_same(read, data):
    (photo,) = read(data).photos
    assert (photo.name, photo.captions[0].text) == ("pics/café.png", "A circle.")
    assert photo.read() == PHOTO


def test_without_a_table_photos_are_named_as_in_the_zipped_folder(read):
    dataset = read(packed({"top/a/1.png": PHOTO, "top/.DS_Store": "", "top/a/notes.txt": ""}))
    assert ([photo.name for photo in dataset.photos], dataset.ignored) == (
        ["a/1.png"],
        ["a/notes.txt"],
    )


def test_one_of_several_tables_must_be_named(read):
    data = packed({"a.csv": "caption\nFirst\n", "b.csv": "caption\nSecond\n"})
    for table in ("", "c.csv"):
        with pytest.raises(InputError, match=r"a\.csv, b\.csv"):
            read(data, table)
    assert read(data, "b.csv").loose_captions[0].text == "Second"


def test_nothing_outside_the_upload_is_read(read, tmp_path):
    (tmp_path / "private.png").write_bytes(PHOTO)
    link = zipfile.ZipInfo("link.png")
    link.external_attr = 0o120777 << 16
    table = f"image\n../private.png\n{tmp_path}/private.png\nx/../../private.png\nlink.png\n"
    dataset = read(packed({"captions.csv": table, link: str(tmp_path / "private.png")}))
    assert [photo.read() for photo in dataset.photos] == [str(tmp_path / "private.png").encode()]
    assert ["outside the upload" in problem for problem in dataset.problems] == [True] * 3


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (packed({"../out.png": PHOTO}), "lies outside"),
        (packed({"/out.png": PHOTO}), "lies outside"),
        (packed({"a/b.png": PHOTO, "a\\b.png": PHOTO}), "twice"),
        (packed({"a": "", "a/b.png": PHOTO}), "Cannot unpack 'a/b.png'"),
        (packed({"big.png": bytes(100_001)}), "100,000 bytes"),
        (packed({}), "empty"),
        (packed({"a.png": PHOTO}).replace(b"\x14\0\0\0\0\0", b"\x14\0\0\0\x5d\0"), "Zstandard"),
        (packed({"notes.txt": ""}), "no photos"),
        (packed({"a.png": PHOTO})[:-30], "not a zip file"),
        (packed({"a.png": PHOTO}).replace(b"IDAT", b"IDAX"), "Bad CRC"),
        (packed({"cafe.png": PHOTO}).replace(b"cafe", b"caf\x82"), "not UTF-8"),
        (packed({"a.csv": b"image\ncaf\xe9"}), r"^a\.csv, line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_zip_is_refused_with_its_cause(read, tmp_path, data, words):
    with pytest.raises(InputError, match=words):
        read(data)
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize(
    ("rows", "texts"),
    [
        ([["Description", "Cost"], ["Hotel", 90]], []),
        ([["file", "text"], ["a.png", "A circle."]], ["A circle."]),
    ],
)
def test_a_workbook_among_photos_counts_only_if_it_names_some(read, rows, texts):
    book, saved = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.active["XFD9000"].number_format = "0.0"
    book.create_sheet("Notes").append(["Description"])
    book.save(saved)
    dataset = read(packed({"trip.xlsx": saved.getvalue(), "a.png": PHOTO}))
    (photo,) = dataset.photos
    assert [each.text for each in (*photo.captions, *dataset.loose_captions)] == texts
