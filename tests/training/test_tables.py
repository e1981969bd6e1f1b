"""Tables as people and other tools save them."""

import json
from datetime import datetime

import pytest
from openpyxl import Workbook

from tests.support import shape
from tuwen_models.errors import InputError
from tuwen_training.readers import read_dataset


@pytest.fixture
def read(tmp_path):
    def written(files, name=""):
        for own, content in files.items():
            (tmp_path / own).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / own).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(tmp_path / name)

    return written


def captions(dataset):
    assert [photo.name for photo in dataset.photos if not photo.path.is_file()] == []
    return {photo.name: [each.text for each in photo.captions] for photo in dataset.photos}


PHOTOS = {"a.jpg": "", "b.jpg": ""}
EXPECTED = {"a.jpg": ["A dog.", "It runs."], "b.jpg": ["A cat."]}
ROWS = "a.jpg,A dog.\na.jpg,It runs.\nb.jpg,A cat.\n"
OBJECTS = [{"file_name": name, "text": texts} for name, texts in EXPECTED.items()]
TOKENS = "a.jpg#0\tA dog.\na.jpg#1\tIt runs.\nb.jpg#0\tA cat.\n"
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 9, "file_name": "b.jpg"}],
    "annotations": [
        {"image_id": n, "caption": text}
        for n, text in ((7, "A dog."), (9, "A cat.\n"), (7, "It runs."))
    ],
}


@pytest.mark.parametrize(
    "files",
    [
        {"captions.csv": f"Photo\n\nFile Name,Text\n{ROWS}"},
        {"Captions.CSV": f"sep=,\npath,description\n{ROWS}"},
        {"captions.csv": "image,caption 1,caption 2\na.jpg,A dog.,It runs.\nb.jpg,A cat.,\n"},
        {"captions.csv": ",image,caption\n0,a.jpg,A dog.\n1,a.jpg,It runs.\n2,b.jpg,A cat.\n"},
        {"captions.txt": f"image,caption\n{ROWS}"},
        {"captions.json": json.dumps(OBJECTS)},
        {"metadata.jsonl": "\n".join(map(json.dumps, OBJECTS))},
        {"Flickr8k.token.txt": TOKENS, "Flickr8k.lemma.token.txt": ""},
        {"a.txt": "\ufeffA dog.\r\nIt runs.\r\n", "b.jpg.TXT": "A cat.", "metadata.csv": "x,y"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_each_layout_gives_the_same_captions(read, files):
    dataset = read(PHOTOS | files)
    assert (captions(dataset), dataset.problems) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("annotations/captions_val2017.json", json.dumps(COCO)),
        ("Flickr8k_text/Flickr8k.token.txt", TOKENS),
        ("captions.csv", f"image,caption\n{ROWS}"),
    ],
)
def test_bare_names_are_found_in_the_photos_folder(read, name, content):
    files = {"val2017/a.jpg": "", "val2017/b.jpg": "", name: content}
    assert captions(read(files)) == captions(read(files, name)) == EXPECTED


def test_a_lost_or_doubtful_photo_never_takes_anothers_file(read):
    table = {"captions.csv": f"image,caption\n{ROWS}"}
    dataset = read(table | {"a.jpg": "", "old/b.jpg": ""})
    assert [photo.path.is_file() for photo in dataset.photos] == [True, False]
    dataset = read({"captions.csv": "image\nb.jpg\n", "new/b.jpg": ""})
    assert "line 2 (b.jpg): It could be new/b.jpg or old/b.jpg" in dataset.problems[0]


def test_a_path_matches_in_another_case_or_form_of_accents(read):
    table = "image,caption\nété\\CAFÉ.JPG,A cup.\n"
    dataset = read({"captions.csv": table, "e\u0301te\u0301/café.jpg": ""})
    assert captions(dataset) == {"été/CAFÉ.JPG": ["A cup."]}


def test_a_stand_in_yields_to_the_real_column_and_two_are_refused(read):
    (photo,) = read({"t.csv": "image,caption,text\na.jpg,A sign.,STOP\n"}, "t.csv").photos
    assert photo.metadata == {"text": "STOP"}
    with pytest.raises(InputError, match="both 'text' and 'sentence'"):
        read({"t.csv": "image,text,sentence\n"}, "t.csv")


@pytest.mark.parametrize("end", ["", '"'])
def test_a_stray_quote_costs_only_its_own_row(read, end):
    table = f'image,caption\na.jpg,"Open\nb.jpg,A 12 inch{end}\n'
    dataset = read(PHOTOS | {"t.csv": table}, "t.csv")
    assert captions(dataset) == {"b.jpg": [f"A 12 inch{end}"]}
    assert dataset.problems[0].startswith("t.csv, line 2: Its quotes are broken")
    dataset = read({"t.tsv": table.replace(",", "\t")}, "t.tsv")
    assert captions(dataset) == {"a.jpg": ['"Open'], "b.jpg": [f"A 12 inch{end}"]}


@pytest.mark.parametrize(
    ("delimiter", "typed", "stored"),
    [
        (";", ["49,90", "1.234,5"], ["49.90", "1234.5"]),
        (",", ["1,234.50", "7"], ["1234.50", "7"]),
        (";", ["1,234", "7"], ["1,234", "7"]),
        (",", ["1,2", "7"], ["1,2", "7"]),
        (";", ["1,5", "red, blue"], ["1,5", "red, blue"]),
    ],
)
def test_numbers_are_rewritten_only_where_they_have_one_reading(read, delimiter, typed, stored):
    rows = [f'{name}{delimiter}"{cell}"' for name, cell in zip(PHOTOS, typed, strict=True)]
    dataset = read({"t.csv": "\n".join([f"image{delimiter}price", *rows])}, "t.csv")
    assert [photo.metadata["price"] for photo in dataset.photos] == stored


def test_a_workbook_reads_as_its_clean_table(read, tmp_path):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Photos")
    for row in (
        ["My photos"],
        [],
        [None, " Filename", "TEXT", "sku", "price", "taken"],
        [None, "a.jpg", "A dog.", 7, 0.1 + 0.2, datetime(2026, 3, 1)],
        [None, None, "It runs."],
        [],
        [None, "b.jpg", "A cat."],
        [None, "c.jpg", "=A1"],
        [None, "d.jpg", "#N/A"],
    ):
        sheet.append(row)
    sheet["D4"].number_format = "000"
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "captions.xlsx")
    dataset = read(PHOTOS)
    assert captions(dataset) == EXPECTED
    assert dataset.photos[0].metadata == {"sku": "007", "price": "0.3", "taken": "2026-03-01"}
    assert [problem.partition(" has")[0] for problem in dataset.problems] == [
        "captions.xlsx, row 8: The formula in C8",
        "captions.xlsx, row 9: The formula in C9",
    ]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "captions.xlsx")
    with pytest.raises(InputError, match="each hold a table"):
        read({})
    with pytest.raises(InputError, match="is not a workbook"):
        read({"captions.xlsx": shape("circle")})


def test_hugging_face_splits_are_joined(read):
    line = json.dumps({"file_name": "a.jpg", "text": "A dog."})
    parts = ("train", "validation")
    dataset = read({f"{p}/{name}": line for p in parts for name in ("metadata.jsonl", "a.jpg")})
    assert captions(dataset) == {f"{part}/a.jpg": ["A dog."] for part in parts}
    assert [photo.split for photo in dataset.photos] == ["train", "val"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["cat/1.jpg", "dog/1.jpg"], [(["cat"], None), (["dog"], None)]),
        (["test/cat/1.jpg", "train/dog/1.jpg"], [(["cat"], "test"), (["dog"], "train")]),
        (["boat/1.jpg", "train/1.jpg"], [(["boat"], None), (["train"], None)]),
        (["1.jpg", "cat/1.jpg", "dog/1.jpg"], [([], None)] * 3),
        (["2025/june/1.jpg", "2026/may/1.jpg"], [([], None)] * 2),
        (["images/1.jpg"], [([], None)]),
    ],
)
def test_folders_give_labels_only_where_they_sort_every_photo(read, tmp_path, names, expected):
    dataset = read(dict.fromkeys(names, ""))
    assert [(photo.labels, photo.split) for photo in dataset.photos] == expected
    assert not any(each.labels for each in read_dataset(tmp_path, folder_labels=False).photos)


def test_a_text_file_that_is_no_caption_is_mentioned(read):
    dataset = read(PHOTOS | {"a.txt": "0 0.5 1e-05 0.2 0.3\nCar 0 0 -1.5 587", "b.txt": b"caf\xe9"})
    assert captions(dataset) == {"a.jpg": [], "b.jpg": []}
    assert dataset.ignored == ["a.txt"]
    assert "not UTF-8" in dataset.problems[0]


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": f"My photos\nfilename;text\n{ROWS.replace(',', ';')}"},
        {
            "metadata.jsonl": "\n".join(
                json.dumps({"image": n, "caption": c}) for n, c in EXPECTED.items()
            )
        },
        {"captions.txt": TOKENS, "api.token": "secret"},
        {"captions.csv": f"image_name|comment\n{ROWS.replace(',', '|')}"},
    ],
)
def test_a_table_is_known_by_its_content_and_unnamed_photos_are_counted(read, files):
    dataset = read(PHOTOS | files | {"more/c.jpg": ""})
    assert (captions(dataset), dataset.problems) == (EXPECTED, [])
    assert dataset.notes[-1] == "Left out 1 photos that no row names, such as 'more/c.jpg'."


@pytest.mark.parametrize(
    ("table", "texts", "failed"),
    [
        ('image,caption\na.jpg,"See, too,\nb.jpg"\n', ["See, too,\nb.jpg"], 0),
        ('image,caption\na.jpg,"Taken in\n2019, in May"\n', ["Taken in\n2019, in May"], 0),
        ('caption,image\n"Two\nlines",a.jpg\n', ["Two\nlines"], 0),
        ('caption,image\n"Open,a.jpg\nAn inch",b.jpg\n', [], 2),
        ('image,caption\np1,"Open\np2,An inch"\n', ['An inch"'], 1),
        ('caption,image\n"A "big" dog\nruns",a.jpg\nA cat.,b.jpg\n', ["A cat."], 2),
        ("Captions\nBild;Inhalt\na.jpg;A dog.\n", [], 1),
    ],
)
def test_a_cell_of_several_lines_is_told_from_broken_rows(read, table, texts, failed):
    dataset = read({"t.csv": table}, "t.csv")
    assert [each.text for photo in dataset.photos for each in photo.captions] == texts
    assert len(dataset.problems) == failed


def test_empty_cells_and_accents_do_not_depend_on_the_writer(read):
    line = '{"image": "a.jpg", "caption": NaN, "cafe\\u0301": "e\\u0301te\\u0301"}'
    (photo,) = read({"t.jsonl": line}, "t.jsonl").photos
    assert (photo.captions, photo.metadata) == ([], {"café": "été"})
    (photo,) = read({"t.tsv": "image\tsizes\na.jpg\t38,40"}, "t.tsv").photos
    assert photo.metadata == {"sizes": "38,40"}
    with pytest.raises(InputError, match=r"name it \.json"):
        read({"t.jsonl": json.dumps(OBJECTS)}, "t.jsonl")


def test_an_external_id_in_two_splits_fails_the_second(read):
    line = json.dumps({"file_name": "a.jpg", "external_id": "1"})
    dataset = read({f"{part}/metadata.jsonl": line for part in ("test", "train")})
    assert [photo.name for photo in dataset.photos] == ["test/a.jpg"]
    assert dataset.problems[0].startswith("train/metadata.jsonl, line 1 (a.jpg): Its external_id")
