import json

import pytest

from tests.support import shape
from tuwen.catalogue.importing import import_dataset
from tuwen_models.errors import InputError
from tuwen_training.readers import read_dataset

DAQUAR = (
    "what is on the desk in the image3 ?\nbook, tape_dispenser\n"
    "how many chairs are in the image3 ?\n2\n"
    "what is left of the bed in the image12 ?\nlamp\n"
)


def asked(dataset):
    return [(p.name, p.split, q.text, q.answer) for p in dataset.photos for q in p.questions]


@pytest.fixture
def daquar(tmp_path):
    folder = tmp_path / "daquar"
    (folder / "nyu_depth_images").mkdir(parents=True)
    for number in (3, 12, 13):
        (folder / "nyu_depth_images" / f"image{number}.png").write_bytes(shape("circle", number))
    (folder / "qa.894.raw.train.txt").write_text(DAQUAR)
    (folder / "qa.894.raw.test.txt").write_text("what is this in the image13 ?\nsofa\n")
    (folder / "qa.37.raw.train.txt").write_text("what is reduced in the image3 ?\nbed\n")
    return folder


def write_vqa(root, subtype, ids, prefix="", folders=("Questions", "Annotations"), answered=True):
    photos = root / "Images" / "mscoco" / subtype.replace("-dev", "")
    for folder in (photos, *(root / name for name in folders)):
        folder.mkdir(parents=True, exist_ok=True)
    for id in ids:
        (photos / f"COCO_{photos.name}_{id:012}.jpg").write_bytes(shape("square", id))
    questions = [{"image_id": id, "question_id": id * 10, "question": f"Why {id}?"} for id in ids]
    file = root / folders[0] / f"{prefix}OpenEnded_mscoco_{subtype}_questions.json"
    file.write_text(json.dumps({"data_subtype": subtype, "questions": questions}))
    votes = [{"answer": "red"}] * 3 + [{"answer": "blue"}] * 7
    annotations = [
        {"question_id": id * 10, "answer_type": "other", "answers": votes} for id in reversed(ids)
    ]
    if answered:
        name = f"{prefix}mscoco_{subtype}_annotations.json"
        (root / folders[1] / name).write_text(json.dumps({"annotations": annotations}))
    return file


def test_a_daquar_folder_is_the_full_set_without_photo_numbers(daquar):
    dataset = read_dataset(daquar)
    assert asked(dataset) == [
        ("nyu_depth_images/image13.png", "test", "what is this in the image?", "sofa"),
        (
            "nyu_depth_images/image3.png",
            "train",
            "what is on the desk in the image?",
            "book, tape_dispenser",
        ),
        ("nyu_depth_images/image3.png", "train", "how many chairs are in the image?", "2"),
        ("nyu_depth_images/image12.png", "train", "what is left of the bed in the image?", "lamp"),
    ]
    assert dataset.photos[1].questions[0].right_answers == ["book", "tape_dispenser"]
    assert [row[3] for row in asked(read_dataset(daquar / "qa.37.raw.train.txt"))] == ["bed"]


def test_daquar_as_an_editor_saves_it_reads_the_same(daquar):
    clean = asked(read_dataset(daquar))
    saved = "\ufeff" + DAQUAR.replace("\n", " \r\n\r\n").rstrip()
    (daquar / "qa.894.raw.train.txt").write_bytes(saved.encode())
    assert asked(read_dataset(daquar)) == clean


@pytest.mark.parametrize("lost", range(6))
def test_a_lost_daquar_line_is_named_and_shifts_no_answer(daquar, lost):
    file = daquar / "qa.894.raw.train.txt"
    clean, lines = asked(read_dataset(file)), DAQUAR.splitlines()
    file.write_text("\n".join(lines[:lost] + lines[lost + 1 :]))
    dataset = read_dataset(file)
    assert asked(dataset) == clean[: lost // 2] + clean[lost // 2 + 1 :]
    assert [problem.split(":")[0] for problem in dataset.problems] == [
        f"{file.name}, line {lost // 2 * 2 + 1}"
    ]


@pytest.mark.parametrize(
    ("prefix", "folders"), [("", ("Questions", "Annotations")), ("v2_", (".", "."))]
)
def test_vqa_is_read_in_the_official_layouts(tmp_path, prefix, folders):
    write_vqa(tmp_path, "train2014", [9, 25], prefix, folders)
    validation = write_vqa(tmp_path, "val2014", [42], prefix, folders)
    write_vqa(tmp_path, "test-dev2015", [1], prefix, folders, answered=False)
    write_vqa(tmp_path, "test2015", [1, 2], prefix, folders, answered=False)
    dataset = read_dataset(tmp_path)
    assert not dataset.problems
    assert all(photo.path.is_file() for photo in dataset.photos)
    assert [row[1:] for row in asked(dataset)] == [
        ("test", "Why 1?", None),
        ("test", "Why 2?", None),
        ("train", "Why 9?", "blue"),
        ("train", "Why 25?", "blue"),
        ("val", "Why 42?", "blue"),
    ]
    alone = read_dataset(validation).photos
    assert [(p.split, p.questions[0].id, len(p.questions[0].votes)) for p in alone] == [
        (None, 420, 10)
    ]


def test_what_is_wrong_with_vqa_files_is_named(tmp_path):
    file = write_vqa(tmp_path, "val2014", [1], answered=False)
    with pytest.raises(InputError, match=r"Put mscoco_val2014_annotations\.json beside it"):
        read_dataset(tmp_path)
    file.write_text('{"questions": [{"image_id": 1, "question_id": 1}]}')
    with pytest.raises(InputError, match=r"questions\.0\.question: Field required"):
        read_dataset(tmp_path)


def test_a_missing_photo_is_not_replaced_by_another_with_its_number(tmp_path):
    write_vqa(tmp_path, "val2014", [2])
    next(tmp_path.rglob("*.jpg")).rename(tmp_path / "abstract_v002_train2015_000000000002.png")
    (tmp_path / "IMG_0002.jpg").write_bytes(shape("circle"))
    assert not read_dataset(tmp_path).photos[0].path.exists()
    (tmp_path / "000000000002.jpg").write_bytes(shape("circle"))
    assert read_dataset(tmp_path).photos[0].name == "000000000002.jpg"


def test_a_stray_questions_file_leaves_a_folder_of_photos_as_it_is(tmp_path):
    (tmp_path / "a.png").write_bytes(shape("circle"))
    (tmp_path / "quiz-questions.json").write_text("[]")
    dataset = read_dataset(tmp_path)
    assert ([p.name for p in dataset.photos], dataset.ignored) == (
        ["a.png"],
        ["quiz-questions.json"],
    )


def test_both_are_imported_once_with_every_answer(tmp_path, daquar, service, client, quiet):
    write_vqa(tmp_path / "vqa", "val2014", [7])
    for outcome in ("added", "unchanged"):
        for folder, photos in ((daquar, 3), (tmp_path / "vqa", 1)):
            summary = import_dataset(service.catalogue, read_dataset(folder), quiet)
            assert (summary.photos, summary.failures) == ({outcome: photos}, [])
    stored = client.get("/v1/questions").json()["items"]
    answers = {"sofa", "book, tape_dispenser", "2", "lamp", "blue"}
    assert {question["answer"] for question in stored} == answers
    assert stored[-1]["metadata"]["answers"].count("red") == 3


def test_the_real_sets_have_their_published_sizes(real_data):
    daquar = read_dataset(real_data / "daquar")
    single = [p.split for p in daquar.photos for q in p.questions if not q.lists_several]
    assert (single.count("train"), single.count("test"), daquar.problems) == (6149, 5076, [])
    sample = read_dataset(real_data / "vqa-v2-sample")
    assert (len(sample.photos), len(asked(sample)), sample.problems) == (200, 380, [])
    assert all(photo.path.is_file() for photo in daquar.photos + sample.photos)
