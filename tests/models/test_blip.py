import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from tests.scenes import by_quarter, questions, scene
from tuwen_models.answering import plain_question
from tuwen_models.blip import pretrained_answerer
from tuwen_models.blip_reading import END, START_ANSWER, START_QUESTION, SURE
from tuwen_models.errors import InputError
from tuwen_models.hub import BLIP
from tuwen_models.images import decode
from tuwen_models.samples import sample_photo
from tuwen_models.scheduling import Batched

QUESTIONS = ["what animal is this?", "what color are its eyes?", "what is the cat looking at?"]


@pytest.fixture(scope="module")
def blip():
    return pretrained_answerer()


@pytest.fixture(scope="module")
def photo():
    return decode(sample_photo().read_bytes()).pixels


@pytest.fixture(scope="module")
def seen(blip, photo):
    return blip.look(blip.images.regions(photo))


@torch.inference_mode()
def test_answers_and_confidences_agree_with_transformers(blip, photo, seen):
    source = {"pretrained_model_name_or_path": BLIP.name, "revision": BLIP.revision}
    model = transformers.BlipForQuestionAnswering.from_pretrained(**source)
    processor = transformers.BlipProcessor.from_pretrained(**source)
    cells = model.vision_model(processor(photo, return_tensors="pt").pixel_values)[0]
    for question, reply in zip(QUESTIONS, blip.ask(seen, QUESTIONS), strict=True):
        ids = processor.tokenizer(question, return_tensors="pt").input_ids
        ids[0, 0] = START_QUESTION  # As its authors trained it. transformers leaves [CLS] there.
        states = model.text_encoder(input_ids=ids, encoder_hidden_states=cells)[0]
        for answer, confidence in reply.answers:
            tokens = torch.tensor([[START_ANSWER, *blip.tokens(answer), END]])
            logits = model.text_decoder(tokens[:, :-1], encoder_hidden_states=states).logits
            shares = logits.softmax(-1).gather(2, tokens[:, 1:, None])
            assert confidence == pytest.approx((shares / SURE).prod().item(), abs=0.04)
        assert 0.3 < sum(confidence for _, confidence in reply.answers) <= 1.0001


def test_a_reply_does_not_depend_on_its_batch_or_typing(blip, seen):
    together = blip.ask(seen, QUESTIONS)
    assert together[0].answers[0][0] == "cat"
    for question, expected in zip(QUESTIONS, together, strict=True):
        alone = blip.ask(seen, [f" {question.upper()[:-1]}  in the image"])[0]
        assert alone.answers[0] == (
            expected.answers[0][0],
            pytest.approx(expected.answers[0][1], abs=0.02),
        )


def test_questions_that_wait_together_keep_their_own_photos(blip, seen):
    other = blip.look(blip.images.regions(decode(sample_photo("coffee.png").read_bytes()).pixels))
    photos, gate = [seen, other, seen, other], threading.Event()
    Batched(lambda _: [gate.wait()], 1).submit([None])
    with ThreadPoolExecutor(len(photos)) as pool:
        replies = pool.map(lambda photo: blip.ask(photo, ["is this a cat?"])[0], photos)
        time.sleep(0.2)
        gate.set()
        assert [reply.answers[0][0] for reply in replies] == ["yes", "no", "yes", "no"]


def test_the_grid_lands_on_the_object_that_is_asked_about(blip):
    hits = []
    for seed in range(4):
        image, objects = scene(seed)
        texts, _, quarters = zip(*questions(objects), strict=True)
        replies = blip.ask(blip.look(blip.images.regions(image)), texts)
        for reply, quarter in zip(replies, quarters, strict=True):
            np.testing.assert_allclose(reply.attention.sum((1, 2)), 1, atol=1e-4)
            shares = by_quarter(reply.attention[-1])
            hits.append(shares[quarter] == shares.max())
    assert np.mean(hits) > 0.7


def test_what_it_cannot_read_is_named(blip):
    for question in ("这是什么动物?", "Что это за iPhone?", "???"):
        with pytest.raises(InputError, match="English only"):
            blip.review(question)
    for question in ("Was ist das?", "¿De qué color es el gato?", "What does 出口 mean?"):
        assert "English only" in blip.review(question)[0]
    assert "cut" in blip.review("what " * 100)[0]
    for question in ("Is this a café in Zürich?", "Is a dog present?", "Color of car"):
        assert blip.review(question) == []


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("What is on the desk in the image3 ?", "what is on the desk"),
        ("What\u2019s in the image?", "what's in the image"),
        ("Is the sun in the image?", "is the sun in the image"),
        ("Which one is not in the image?", "which one is not in the image"),
        ("what is on the left of the image?", "what is on the left of the image"),
    ],
)
def test_only_words_that_say_nothing_are_dropped(typed, plain):
    assert plain_question(typed) == plain
