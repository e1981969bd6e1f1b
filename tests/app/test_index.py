import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tuwen.search.index import VectorIndex
from tuwen.search.store import Rows
from tuwen_models.scoring import COSINE, LabelAware

ids = st.integers(1, 30)
# Few and exact values, so that ties are common.
vectors = st.tuples(*[st.sampled_from([-0.5, 0.0, 0.25, 0.5])] * 2)


def put(index, removed, added):
    marks, values = np.zeros(len(added), np.uint64), np.float32(list(added.values()))
    new = Rows(np.int64(list(added)), marks, values.reshape(-1, index.width))
    index.replace(np.int64(removed), new)


@given(
    writes=st.lists(st.tuples(st.lists(ids), st.dictionaries(ids, vectors)), max_size=5),
    query=vectors,
    count=st.integers(1, 35),
    among=st.none() | st.lists(ids),
)
def test_the_index_agrees_with_brute_force(writes, query, count, among):
    index, truth = VectorIndex(2), {}
    for removed, added in writes:
        put(index, removed, added)
        truth = {i: vector for i, vector in truth.items() if i not in removed} | added
    hits = [(i, float(np.dot(v, query))) for i, v in truth.items() if among is None or i in among]
    expected = sorted(hits, key=lambda hit: (-hit[1], hit[0]))[:count]
    among = None if among is None else np.int64(among)
    assert index.search(COSINE.probes(np.float32([query])), count, among) == expected


@given(
    stored=st.dictionaries(ids, vectors, min_size=1),
    query=st.tuples(vectors, st.sampled_from([0, 0.5, 1])),
    strong=st.sampled_from([0, 0.125, 1]),
    count=st.integers(1, 35),
)
def test_two_probes_rank_as_the_formula_does(stored, query, strong, count):
    (exact, common), confidence = query

    def formula(item):
        cosine = exact * item[0]
        return cosine if cosine >= strong else cosine - 0.5 * confidence * (1 - common * item[1])

    index, scoring = VectorIndex(3), LabelAware(width=1, weight=0.5, strong=strong)
    gallery = np.float32([(*vector, 1) for vector in stored.values()])
    asked = np.float32([[exact, common, confidence]])
    put(index, [], dict(zip(stored, gallery, strict=True)))
    hits = [(i, formula(vector)) for i, vector in stored.items()]
    assert scoring.scores(asked, gallery)[0].tolist() == [score for _, score in hits]
    expected = sorted(hits, key=lambda hit: (-hit[1], hit[0]))[:count]
    assert index.search(scoring.probes(asked), count) == expected


def test_nan_is_neither_stored_nor_answered():
    index = VectorIndex(2)
    put(index, [], {1: [np.nan, 0], 2: [1, 0]})
    assert index.search(COSINE.probes(np.float32([[1, 0]])), 5) == [(2, 1.0)]
    assert index.search(COSINE.probes(np.float32([[np.nan, 0]])), 5) == []
