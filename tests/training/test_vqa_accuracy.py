import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuwen_training.datasets import Question
from tuwen_training.vqa_accuracy import credit, official_accuracy
from tuwen_training.vqa_evaluation import Prediction, calibration, official_results, score_answers


@given(st.permutations(range(10)), st.integers(0, 10))
def test_the_official_credit_depends_only_on_how_many_agree(order, agreeing):
    votes = ["red" if place < agreeing else f"other {place}" for place in order]
    expected = (0, 0.3, 0.6, 0.9, 1)[min(agreeing, 4)]
    assert official_accuracy("red", votes) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("answer", "vote", "same"),
    [
        ("The Two dogs.", "2 dogs", True),
        ("none", "0", True),
        ("t-shirt", "t shirt", True),
        ("1,000", "1000", True),
        ("dont know", "don't know", True),
        ("1.5", "15", False),
        ("10:30", "10 30", False),
        ("its", "it's", False),
    ],
)
def test_answers_are_normalised_as_the_official_script_does(answer, vote, same):
    assert official_accuracy(answer, [vote] * 9 + ["x"]) == same


def test_unanimous_answers_are_compared_as_they_stand():
    assert [official_accuracy(answer, ["yes"] * 10) for answer in ("Yes", " yes\n")] == [0, 1]


@pytest.mark.parametrize(
    ("answer", "right", "same"),
    [("Two.", "2", 1), ("night stand", "night_stand", 1), ("C", "C++", 0), ("B-", "B+", 0)],
)
def test_a_single_answer_matches_in_any_case_but_keeps_its_signs(answer, right, same):
    assert credit(answer, Question("", "?", answer=right)) == same


def test_figures_by_type_and_confidence_stand_beside_the_baseline():
    def predicted(answer, confidence, guess, answer_type, id=None):
        question = Question("", "is it?", answer="yes", answer_type=answer_type, id=id)
        return Prediction("a.jpg", question, answer, confidence, guess)

    predictions = [
        predicted("yes", 1.0, "yes", "yes/no", id=7),
        predicted("no", 0.9, "no", "yes/no"),
        predicted("yes", 0.3, "no", "other"),
        predicted("", 0.0, "", "other"),
    ]
    assert score_answers(predictions) == {
        "accuracy": 0.5,
        "question_only_accuracy": 0.25,
        "accuracy_other": 0.5,
        "question_only_accuracy_other": 0,
        "accuracy_yes_no": 0.5,
        "question_only_accuracy_yes_no": 0.5,
        "questions": 4,
        "unreadable_questions": 1,
    }
    bands = [(band["questions"], band["accuracy"]) for band in calibration(predictions)]
    assert bands == [(0, None), (1, 1), (0, None), (0, None), (2, 0.5)]
    assert official_results(predictions)[:2] == [
        {"question_id": 7, "answer": "yes"},
        {"image": "a.jpg", "question": "is it?", "answer": "no"},
    ]
