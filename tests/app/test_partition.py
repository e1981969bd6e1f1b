"""A partition's shortlists."""

import numpy as np

from tests.made_up import made_up
from tuwen.search import partition
from tuwen.search.store import Rows

COUNT = 3000


def partitioned(stored):
    part = partition.Partition.trained(lambda _: stored, COUNT)
    part.add(Rows(np.arange(COUNT), np.zeros(COUNT, np.uint64), np.float16(stored)))
    return part


def test_a_shortlist_never_ends_within_a_tie():
    """The threads' timing would decide which part of it a page saw."""
    part = partitioned(made_up(COUNT // 3, 0).repeat(3, axis=0))
    part.effort = partition.Effort(part.effort.clusters, 140)
    for query in made_up(20, 1):
        copies = np.unique_counts(part.shortlist(query[None]) // 3).counts
        assert len(copies) > 40
        assert set(copies) == {3}


def test_each_search_reads_as_many_clusters_as_its_effort_says():
    """FAISS would read one, whatever its index says, once a search has parameters."""
    part, query = partitioned(made_up(COUNT, 0)), made_up(1, 1)
    part.remove(np.array([7]))
    part.effort = partition.Effort(part.effort.clusters, COUNT)
    assert set(part.shortlist(query)) == set(range(COUNT)) - {7}
    part.effort = partition.Effort(1, COUNT)
    assert len(part.shortlist(query)) < COUNT / 4
