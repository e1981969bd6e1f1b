"""Any order of adds, edits, deletes, searches, switches and restarts agrees with brute force."""

import itertools

import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support import ADMIN_KEY, CODES, SHAPES, bearer, shape
from tuwen.api.app import create_app
from tuwen.jobs.switching import activate
from tuwen_models.bundle import read_bundle
from tuwen_models.spaces import trained_space
from tuwen_training.progress import Reporter

PHOTOS = [shape(name, number) for name in SHAPES for number in range(2)]
TEXTS = ["a red circle", "something blue", "three corners", *CODES.values()]
photos, texts = st.sampled_from(PHOTOS), st.sampled_from(TEXTS)
labels = st.lists(st.sampled_from("xyz"), unique=True, max_size=2).map(sorted)
captions = st.lists(texts, max_size=2)
places = st.integers(0, 20)
stored = precondition(lambda machine: machine.items)


def scorer(space):
    """Every photo against every text, with no index and no database."""
    images = space.embed_images(space.images.encode([space.images.decode(p) for p in PHOTOS]))
    words = space.embed_texts(space.texts.encode(TEXTS))
    vectors = dict(zip([*PHOTOS, *TEXTS], [*images, *words], strict=True))

    def score(query, item):
        probes = space.scoring.probes(vectors[query][None], type(query) is type(item))
        offers = [(p.vectors[0] @ vectors[item] + p.offsets[0], p.floor) for p in probes]
        return min(1, max(offer for offer, floor in offers if offer >= floor))

    return score


class Machine(RuleBasedStateMachine):
    def __init__(self, start, bundle, scorers):
        super().__init__()
        self.start, self.scorers = start, scorers
        self.items, self.ids, self.model = {}, set(), "pretrained"
        self.restart()
        self.service.versions.add(bundle)

    def chosen(self, place):
        return sorted(self.items)[place % len(self.items)]

    @rule()
    def restart(self):
        self.service = self.start()
        self.service.live.refresh()
        self.http = TestClient(create_app(self.service), headers=bearer(ADMIN_KEY))

    @rule(which=st.integers(0, 1))
    def switch(self, which):
        self.model = list(self.scorers)[which]
        activate(self.service, self.model, Reporter(quiet=True))
        self.service.live.refresh()

    @rule(photo=photos, name=st.sampled_from("abcdef"), label=labels, caption=captions)
    def add(self, photo, name, label, caption):
        form = {"external_id": name, "label": label, "caption": caption}
        new = self.http.post("/v1/images", files={"image": photo}, data=form).json()["id"]
        same = [n for n, item in self.items.items() if item["external_id"] == name]
        assert [new] == same if same else new not in self.ids
        self.ids.add(new)
        item = self.items.setdefault(new, {"external_id": name, "labels": [], "captions": []})
        item.update(photo=photo, labels=label or item["labels"])
        item.update(captions=caption or item["captions"])

    @stored
    @rule(
        place=places,
        change=st.fixed_dictionaries({}, optional={"labels": labels, "captions": captions}),
    )
    def edit(self, place, change):
        self.http.patch(f"/v1/images/{self.chosen(place)}", json=change).raise_for_status()
        self.items[self.chosen(place)].update(change)

    @stored
    @rule(place=places)
    def delete(self, place):
        self.http.delete(f"/v1/images/{self.chosen(place)}").raise_for_status()
        del self.items[self.chosen(place)]

    @stored
    @rule(query=texts | photos, label=labels, k=st.integers(1, 7), offset=st.integers(0, 2))
    def search(self, query, label, k, offset):
        score, options = self.scorers[self.model], {"label": label, "k": k, "offset": offset}
        passing = {n: i for n, i in self.items.items() if not label or {*label} & {*i["labels"]}}
        if isinstance(query, str):
            found = self.http.get("/v1/search/images", params={"q": query, **options})
            key, scores = "id", {n: score(query, item["photo"]) for n, item in passing.items()}
        else:
            found = self.http.post("/v1/search/captions", params=options, files={"image": query})
            key, scores = (
                "text",
                {t: score(query, t) for i in passing.values() for t in i["captions"]},
            )
        found = found.json()
        given = [hit["score"] for hit in found["results"]]
        best = sorted(scores.values(), reverse=True)
        assert (found["model"], found["has_more"]) == (self.model, len(best) > offset + k)
        assert len({hit[key] for hit in found["results"]}) == len(given)
        for expected in (best[offset : offset + k], [scores[hit[key]] for hit in found["results"]]):
            np.testing.assert_allclose(
                given, expected, atol=2e-3
            )  # The index holds half precision.

    @invariant()
    def holds_what_was_written(self):
        listed = self.http.get("/v1/images").json()["items"]
        assert {i["id"]: (i["labels"], sorted(i["captions"])) for i in listed} == {
            n: (i["labels"], sorted(i["captions"])) for n, i in self.items.items()
        }
        files = self.service.settings.data_dir.glob("originals/*/*")
        assert {path.read_bytes() for path in files} == {i["photo"] for i in self.items.values()}


@pytest.mark.slow
def test_the_service_agrees_with_brute_force(new_service, pretrained, tuned_folder, tmp_path):
    bundle = tuned_folder
    scorers = {each.id: scorer(each) for each in (pretrained, trained_space(read_bundle(bundle)))}
    folders = (tmp_path / str(n) for n in itertools.count())

    def fresh():
        folder = next(folders)
        return Machine(lambda: new_service(data_dir=folder, cache_dir=folder), bundle, scorers)

    run_state_machine_as_test(fresh, settings=settings(max_examples=12, stateful_step_count=30))
