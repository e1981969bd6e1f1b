"""Whether a question is in English, for models that read nothing else."""

import regex

from tuwen_models.errors import InputError
from tuwen_models.words import split_words

# Nearly every English question holds one of these, and few in other languages do.
_ENGLISH = regex.compile(
    r"whats?|which|how|who|whose|where|why|when|the|this|that|these|those|there|are|were|does|"
    r"did|can|could|would|should|it|its|he|she|they|you|any|anyone|anything|someone|and|or|with|"
    r"many|much|his|her|my|your|has|have|everyone|people|picture|of"
)
_OPENING = regex.compile(r"(is an?|do) ")
_LATIN = regex.compile(r"\p{Latin}")
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")
ENGLISH_ONLY = "This model reads English only"


def review_english(question: str) -> list[str]:
    """Raises InputError for another script. In Latin script it cannot be sure, and so it warns."""
    words = split_words(question)
    english = any(map(_ENGLISH.fullmatch, words)) or _OPENING.match(" ".join(words))
    other_script = _OTHER_SCRIPT.search(question)
    if not _LATIN.search(question) or (other_script and not english):
        raise InputError(
            "unreadable_question", f"{ENGLISH_ONLY}, and cannot read this. Ask in English."
        )
    if other_script:
        return [f"{ENGLISH_ONLY}, and cannot read the words in another script."]
    if not english:
        return [f"{ENGLISH_ONLY}. If the question is in another language, the answer is a guess."]
    return []
