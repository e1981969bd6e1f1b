"""Word vectors (Mikolov et al. 2013): trained on the training captions, or read from a file."""

from pathlib import Path
from typing import Literal

import numpy as np

from tuwen_models.encoders import Vectors
from tuwen_models.errors import InputError
from tuwen_models.words import split_stems

Method = Literal["skip-gram", "cbow"]
WordVectors = dict[str, Vectors]

WIDTH = 300
# A file's commonest words are kept beside the captions' own, so that queries can use them.
EXTRA_WORDS = 50_000
# The mean length of a vector. It sets how fast the sentence CNN learns under plain SGD.
WORD_NORM = 12.0
# Small collections are read many times over, up to about this many words in all.
_WORDS_TO_READ = {"skip-gram": 1_700_000, "cbow": 4_000_000}


def train_vectors(documents: list[list[str]], method: Method, seed: int) -> WordVectors:
    """A document is the words of all of one photo's captions, which describe the same things."""
    from gensim.models import Word2Vec  # Slow to import, and the server needs only `Method`.

    words = sum(map(len, documents))
    model = Word2Vec(
        documents,
        vector_size=WIDTH,
        sg=method == "skip-gram",
        window=20,
        min_count=1,
        epochs=min(max(_WORDS_TO_READ[method] // words, 5), 100),
        seed=seed,
        workers=1,  # With more, the result depends on their timing.
    )
    return dict(zip(model.wv.index_to_key, model.wv.vectors, strict=True))


def read_vectors(path: Path, needed: set[str]) -> WordVectors:
    """Of the spellings that fold to one stem, the file's first is its commonest, and is kept."""
    from gensim.models import KeyedVectors

    binary = path.name.lower().removesuffix(".gz").endswith(".bin")
    try:
        # An absolute path, because gensim would fetch anything that looks like a URL.
        keyed = KeyedVectors.load_word2vec_format(str(path.resolve()), binary=binary)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            "bad_word_vectors",
            f"{path} is not a word2vec file in {'binary' if binary else 'text'} format ({error}). "
            "The name of a binary file must end in .bin or .bin.gz, and that of a text file not.",
        ) from None
    vectors: WordVectors = {}
    for spelling, vector in zip(keyed.index_to_key, keyed.vectors, strict=True):
        words = split_stems(spelling or "")
        if len(words) == 1 and (words[0] in needed or len(vectors) < EXTRA_WORDS):
            vectors.setdefault(words[0], vector)
    if len(needed & vectors.keys()) < 2:
        raise InputError(
            "bad_word_vectors",
            f"{path} lacks the captions' words. Give vectors for the captions' language.",
        )
    return vectors


def conditioned(vectors: WordVectors) -> Vectors:
    """Centred and at one scale, whatever their source, so that one learning rate suits all."""
    matrix = np.array(list(vectors.values()), np.float32)
    matrix -= matrix.mean(0)
    matrix *= WORD_NORM / np.maximum(np.linalg.norm(matrix, axis=1).mean(), 1e-12)
    return matrix
