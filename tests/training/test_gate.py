import numpy as np
import pytest

from tuwen_models.scoring import unit_length
from tuwen_training.evaluation import Embedded, Outcomes, class_precisions
from tuwen_training.features import Sample
from tuwen_training.gate import compare, decide

PHOTOS = 200


def outcomes(values, each=1):
    return [Outcomes(np.repeat(values, each), np.repeat(np.arange(len(values)), each))]


def right_for(count):
    return outcomes((np.arange(PHOTOS) < count).astype(float))


def test_an_equally_good_candidate_rarely_passes_and_a_better_one_does():
    chance = np.random.default_rng(0)

    def passes(gain):
        difficulty = chance.uniform(0.2, 0.8, 60)  # Only pairing sees past this.
        live, candidate = (difficulty + chance.normal(mean, 0.02, 60) for mean in (0, gain))
        return decide({"mrr": outcomes(live)}, {"mrr": outcomes(candidate)}, 60, "live").passed

    assert sum(passes(0) for _ in range(200)) <= 10
    assert all(passes(0.02) for _ in range(20))


def test_luck_with_two_labels_rarely_passes_though_their_queries_repeat():
    chance = np.random.default_rng(0)
    samples = [Sample(str(n), None, None, ["ab"[n % 2]], []) for n in range(100)]

    def random_model():
        images, names = (unit_length(chance.normal(size=(count, 8))) for count in (100, 2))
        vectors = Embedded(samples, images, names[np.arange(100) % 2])
        both = class_precisions(vectors, single_captions=True, with_sway=True)
        return {"single_caption_map": list(both.values())}

    assert sum(decide(random_model(), random_model(), 100, "").passed for _ in range(200)) <= 10


def test_more_queries_about_the_same_photos_are_no_more_evidence():
    live, candidate = np.random.default_rng(0).random((2, 30))
    one, five = (compare(outcomes(live, n), outcomes(candidate, n), 30) for n in (1, 5))
    assert five.model_dump() == pytest.approx(one.model_dump())


@pytest.mark.parametrize(("lost", "passed"), [(0, True), (6, True), (20, False)])
def test_a_better_map_does_not_excuse_a_clear_fall_in_exact_pairs(lost, passed):
    live = {"single_caption_map": right_for(100), "text_to_image_r1": right_for(180)}
    candidate = {"single_caption_map": right_for(150), "text_to_image_r1": right_for(180 - lost)}
    verdict = decide(live, candidate, PHOTOS, "live")
    assert (verdict.passed, "exact pairs" not in verdict.reason) == (passed, passed)
    assert verdict.figures["text_to_image_r1"].candidate == (180 - lost) / PHOTOS
