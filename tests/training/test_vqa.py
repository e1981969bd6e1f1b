import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.scenes import PART_NUMBERS, by_quarter, questions, scene
from tests.support import shape, write_table
from tuwen_models.blip import pretrained_answerer
from tuwen_models.bundle import Bundle, read_bundle
from tuwen_models.disk import content_hash
from tuwen_models.errors import InputError
from tuwen_models.images import decode
from tuwen_models.samples import sample_photo
from tuwen_models.trained import trained_answerer
from tuwen_training.checkpoints import Checkpoint
from tuwen_training.datasets import Question
from tuwen_training.features import Sample
from tuwen_training.readers import read_dataset
from tuwen_training.splits import train_and_validation_questions
from tuwen_training.vqa_adapt import AdaptConfig, train_adapt
from tuwen_training.vqa_evaluation import evaluate_answers
from tuwen_training.vqa_paper import AttentionConfig, train_attention


@pytest.fixture(scope="module")
def attention(attention_folder):
    return trained_answerer(read_bundle(attention_folder))


def test_trained_attention_lands_on_the_object_that_is_asked_about(attention):
    shares = []
    for seed in range(1000, 1008):
        image, objects = scene(seed)
        seen = attention.look(attention.images.regions(image))
        for question, _, quarter in questions(objects):
            grids = attention.ask(seen, [question])[0].attention
            assert grids.shape == (2, 14, 14)
            shares.append([by_quarter(grid)[quarter] for grid in grids])
    # By chance, a quarter holds a quarter of the attention, or half if it holds an object.
    assert np.mean(shares) > 0.7
    assert np.mean(np.mean(shares, 1) > 0.5) > 0.8


def test_the_paper_recipe_answers_from_the_photo(attention, scenes, regions, quiet):
    figures, _ = evaluate_answers(attention, read_dataset(scenes), regions, quiet)
    shuffled, _ = evaluate_answers(attention, read_dataset(scenes), regions, quiet, "test", True)
    assert (figures["photos"], figures["questions"]) == (8, 32)
    assert figures["accuracy"] > 0.85
    assert max(figures["question_only_accuracy"], shuffled["accuracy"]) < 0.6


def test_it_restarts_and_never_sees_a_test_photo(attention_folder, scenes):
    manifest = read_bundle(attention_folder).manifest
    assert (len(manifest.trained_on), len(manifest.validated_on)) == (40, 4)
    hashes = {content_hash(p.read()) for p in read_dataset(scenes).photos if p.split == "train"}
    assert {*manifest.trained_on, *manifest.validated_on} == hashes
    rate = manifest.curves.rate
    assert [rate[n] > 20 * rate[n - 1] for n in manifest.curves.restarts] == [True, True]


def test_a_corrected_answer_makes_another_model(attention_folder):
    bundle = read_bundle(attention_folder)
    labels = [label.replace("red", "crimson") for label in bundle.manifest.labels]
    assert Bundle(bundle.manifest.model_copy(update={"labels": labels}), {}).id != bundle.id


@given(st.lists(st.sampled_from("abcdefghijklmnop"), min_size=17, max_size=40))
def test_holding_photos_out_loses_no_answer(answers):
    samples = [
        Sample(content_hash(str(n)), None, None, [], [], [Question("", "?", answer=answer)])
        for n, answer in enumerate(answers)
    ]
    train, validation = train_and_validation_questions(samples)
    assert 0 < len(validation) == len(samples) - len(train)
    assert {sample.questions[0].answer for sample in train} == set(answers)


def test_a_stopped_run_ends_as_an_unbroken_one(tmp_path, scenes, regions, quiet, monkeypatch):
    def train(name):
        config = AttentionConfig(epochs=3, question_model="lstm", layers=1, answers=4)
        return train_attention(read_dataset(scenes), tmp_path / name, config, regions, quiet)

    def save_and_stop(checkpoint, *state):
        save(checkpoint, *state)
        raise KeyboardInterrupt

    unbroken, save = train("unbroken"), Checkpoint.save
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "due", lambda _: True)
        patch.setattr(Checkpoint, "save", save_and_stop)
        for _ in range(4):  # The fourth stop falls in the question-only twin.
            with pytest.raises(KeyboardInterrupt):
                train("resumed")
    resumed = train("resumed")
    torch.testing.assert_close(resumed.weights, unbroken.weights)
    assert len(resumed.manifest.labels) == 4
    assert not list(tmp_path.glob("*.checkpoint"))


def test_adapt_learns_the_users_answers_and_keeps_the_general_ones(
    adapted_folder, parts, regions, quiet
):
    adapted, blip = trained_answerer(read_bundle(adapted_folder)), pretrained_answerer()
    figures, predictions = evaluate_answers(adapted, read_dataset(parts), regions, quiet)
    assert {each.answer for each in predictions} == set(PART_NUMBERS.values())
    assert figures["accuracy"] == 1
    assert figures["question_only_accuracy"] <= 1 / 3
    for photo, question, answer in (
        (sample_photo().read_bytes(), "What animal is this?", "cat"),
        (shape("circle", 4), "What color is it?", "red"),
    ):
        seen = blip.look(blip.images.regions(decode(photo).pixels))
        assert adapted.ask(seen, [question])[0].answers[0][0] == answer


@pytest.mark.parametrize(
    ("question", "answers"),
    [("Which part?", ["a"] * 4), ("Which part?", "abcd"), ("这是什么?", "abab")],
)
def test_too_little_data_is_refused_before_any_encoding(
    tmp_path, question, answers, regions, cache, quiet
):
    rows = []
    for number, answer in enumerate(answers):
        (tmp_path / f"{number}.png").write_bytes(shape("circle", 100 + number))
        rows.append({"image": f"{number}.png", "question": question, "answer": answer})
    dataset = read_dataset(write_table(tmp_path / "questions.csv", rows))
    before = set(regions.folder.rglob("*.npy"))
    with pytest.raises(InputError, match="at least 2 different answers"):
        train_adapt(dataset, tmp_path / "out", AdaptConfig(), regions, cache, quiet)
    assert set(regions.folder.rglob("*.npy")) == before


@pytest.mark.cuda
def test_both_recipes_train_on_the_gpu(attention_folder, adapted_folder):
    for folder in (attention_folder, adapted_folder):
        manifest = read_bundle(folder).manifest
        assert manifest.config["device"] == "cuda"
        assert manifest.metrics["accuracy"] > 0.8
