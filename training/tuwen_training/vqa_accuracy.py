"""The official VQA accuracy (Antol et al. 2015), and plain accuracy where there is one answer."""

import re
from collections.abc import Sequence

from tuwen_models.answering import NUMBER_WORDS, answer_key
from tuwen_training.datasets import Question

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_ARTICLES = {"a", "an", "the"}
_CONTRACTIONS = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't
    haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've
    might've mustn't must've needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've
    shouldn't shouldn't've somebody'd've somebody'll somebody's someone'd someone'd've someone'll
    someone's something'd something'd've something'll that's there'd there'd've there're there's
    they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're
    what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're
    why's won't would've wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're
    you've
"""
# Each contraction, under every spelling that lacks one of its apostrophes.
_SPELLINGS = {
    word[: found.start()] + word[found.end() :]: word
    for word in _CONTRACTIONS.split()
    for found in re.finditer("'", word)
} | (NUMBER_WORDS | {"none": "0"})


def credit(answer: str, question: Question) -> float:
    """From 0 to 1."""
    if len(question.votes) > 1:
        return official_accuracy(answer, question.votes)
    return float(question.answer is not None and answer_key(answer) == answer_key(question.answer))


def official_accuracy(answer: str, votes: Sequence[str]) -> float:
    """The mean of min(agreeing people / 3, 1), with each person left out in turn."""
    texts = [re.sub("[\n\t]", " ", text).strip() for text in (answer, *votes)]
    if len(set(texts[1:])) > 1:  # The official script compares unanimous answers as they stand.
        texts = [_normalised(text) for text in texts]
    agree = [text == texts[0] for text in texts[1:]]
    return sum(min(1, (sum(agree) - own) / 3) for own in agree) / len(agree)


def _normalised(text: str) -> str:
    in_number = re.search(r"\d,\d", text)
    plain = text
    for mark in _PUNCTUATION:
        dropped = in_number or f"{mark} " in text or f" {mark}" in text
        plain = plain.replace(mark, "" if dropped else " ")
    words = re.sub(r"\.(?!\d)", "", plain).lower().split()
    return " ".join(_SPELLINGS.get(word, word) for word in words if word not in _ARTICLES)
