"""The experiments of Jiao, Xu and Cheng, on photos with captions, labels and a test split."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen_models.common_space import condition
from tuwen_models.disk import content_hash
from tuwen_models.errors import InputError
from tuwen_models.runtime import best_device
from tuwen_models.spaces import trained_space
from tuwen_models.vgg import VggImages
from tuwen_models.words import split_stems
from tuwen_training.checkpoints import Checkpoint
from tuwen_training.evaluation import class_names, evaluate, multi_hot
from tuwen_training.features import Sample, distinct_samples
from tuwen_training.loop import fit
from tuwen_training.pairs import photo_rows
from tuwen_training.progress import Reporter
from tuwen_training.readers import read_dataset
from tuwen_training.retrieval import PaperConfig, documents, split_for_paper, train_paper
from tuwen_training.retrieval_adapt import TuningConfig, train_tuned
from tuwen_training.studies.baselines import (
    Acmr,
    BaselineConfig,
    Cca,
    DeepCca,
    Views,
    mean_precision,
)
from tuwen_training.studies.plan import (
    Arm,
    Comparison,
    Inputs,
    Outcome,
    Settings,
    rates_around,
    trying,
)
from tuwen_training.word2vec import Method, WordVectors, train_vectors

# DSCMR's settings, which the paper takes over. It has no dropout on words or photos.
PUBLISHED = {
    "method": "paper",
    "optimizer": "adam",
    "rate": 0.0001,
    "common_space_weight": 0.001,
    "invariance_weight": 0.1,
    "weight_decay": 0.0,
    "image_dropout": 0.0,
    "word_dropout": 0.0,
    "text_dropout": 0.5,
}
FULL_EPOCHS = 500


class _Retrieval:
    reduced_epochs: int

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._dataset = inputs, read_dataset(inputs.data)
        full, self._quiet = inputs.preset == "full", Reporter(quiet=True)
        self.seeds = 10 if full else 3
        self._epochs = inputs.epochs or (FULL_EPOCHS if full else self.reduced_epochs)
        samples = distinct_samples(self._dataset.photos, inputs.reporter)
        samples = [sample for sample in samples if sample.labels and sample.captions]
        if not any(sample.split == "test" for sample in samples):
            raise InputError(
                "too_little_data",
                "This study needs photos with a `caption` and a `label`, and some with the "
                "`split` test.",
            )
        samples, self._features = inputs.features.of_photos(VggImages(), samples, inputs.reporter)
        test = [sample for sample in samples if sample.split == "test"]
        self._parts = (*split_for_paper(samples), test)
        described = [[(s.hash, s.labels, s.captions) for s in part] for part in self._parts]
        self.data_hash = content_hash(json.dumps(described))
        self._words = cache(self._trained_words)

    def run(self, settings: Settings, scratch: Path) -> Outcome:
        settings, features = dict(settings), self._inputs.features
        method, common = settings.pop("method"), (self._dataset, scratch / "bundle")
        if method == "adapt":
            bundle = train_tuned(*common, TuningConfig(**settings), features, self._quiet)
        elif method == "paper":
            config = PaperConfig(**settings)
            words = self._words(config.word2vec, config.seed)
            bundle = train_paper(*common, config, features, self._quiet, words)
        else:
            return self._baseline(method, settings, scratch)
        figures = evaluate(trained_space(bundle), self._dataset, features, self._quiet)
        return Outcome.of(bundle.manifest.curves, figures["map"] or 0)

    def _arm(self, name: str, settings: Settings, candidates: list[Settings] | None = None) -> Arm:
        return Arm(name, {"method": "paper", "epochs": self._epochs} | settings, candidates or ())

    def _trained_words(self, method: Method, seed: int) -> WordVectors:
        return train_vectors(documents(self._parts[0]), method, seed)

    def _baseline(self, method: str, settings: Settings, scratch: Path) -> Outcome:
        train, validation, test = self._views(self._words("skip-gram", settings["seed"]))
        if method == "cca":
            cca = Cca(train.images, train.texts, train.labels.shape[1], settings["ridge"])
            return Outcome(
                validation=mean_precision(cca, validation), test=mean_precision(cca, test)
            )
        config = BaselineConfig(**settings)
        torch.manual_seed(config.seed)
        task = DeepCca(train, validation) if method == "dcca" else Acmr(train, validation)
        curves = fit(task, config, Checkpoint(scratch / "checkpoint", method), self._quiet)
        return Outcome.of(curves, mean_precision(task, test))

    def _views(self, words: WordVectors) -> list[Views]:
        """VGG's features as the paper recipe has them, and the mean of a photo's word vectors."""
        classes = class_names([sample for part in self._parts for sample in part])
        nothing = next(iter(words.values())) * 0

        def text(sample: Sample) -> np.ndarray:
            known = [words[w] for w in split_stems(" ".join(sample.captions)) if w in words]
            return np.asarray(np.mean(known or [nothing], 0))

        def placed(rows: np.ndarray) -> Tensor:
            return torch.from_numpy(rows).to(best_device())

        images = [condition(photo_rows(part, self._features)) for part in self._parts]
        texts = [placed(np.array([*map(text, part)])) for part in self._parts]
        return [
            Views(
                part,
                own_images - images[0].mean(0),
                F.normalize(own_texts - texts[0].mean(0)) * images[0][0].norm(),
                placed(multi_hot([sample.labels for sample in part], classes)),
            )
            for part, own_images, own_texts in zip(self._parts, images, texts, strict=True)
        ]


class Baselines(_Retrieval):
    reduced_epochs = 60

    def comparisons(self) -> list[Comparison]:
        adam = {"optimizer": "adam"}
        # Correlations need large batches, and more epochs then give as many of them.
        deep_cca = {"method": "dcca", "batch_size": 400, "epochs": 4 * self._epochs}
        arms = [
            self._arm("paper recipe", {}, rates_around(0.1)),
            self._arm("paper, published settings", PUBLISHED, rates_around(0.0001)),
            Arm("CCA", {"method": "cca"}, trying("ridge", 1.0, 10.0, 100.0)),
            self._arm("DCCA", adam | deep_cca, rates_around(0.0003)),
            self._arm("ACMR", adam | {"method": "acmr"}, rates_around(0.0003)),
            self._arm("adapt", {"method": "adapt"}, rates_around(0.1)),
        ]
        return [Comparison("Methods", "mAP", arms)]


class Ablation(_Retrieval):
    """Each arm changes one setting, and none is tuned."""

    reduced_epochs = 20

    def comparisons(self) -> list[Comparison]:
        def varied(title: str, first: str, base: Settings, arms: dict[str, Settings]) -> Comparison:
            others = [self._arm(name, base | change) for name, change in arms.items()]
            return Comparison(title, "mAP", [self._arm(first, base), *others])

        terms = ("label", "common_space", "invariance")
        without = {f"no {t.replace('_', '-')} loss": {f"{t}_weight": 0.0} for t in terms}
        sizes = {str(size): {"batch_size": size} for size in (50, 200)}
        adam, sgd = (
            {f"{rate:g}": {"rate": rate} for rate in rates}
            for rates in ((0.00001, 0.001, 0.01), (0.01, 1.0))
        )
        return [
            varied("Loss terms", "all three", {}, without),
            varied("Loss terms, with the published settings", "all three", PUBLISHED, without),
            varied("Batch size", "100", {}, sizes),
            varied("Rate, with the published settings (Adam)", "0.0001", PUBLISHED, adam),
            varied("Rate, under restart SGD", "0.1", {}, sgd),
            varied("Word vectors", "skip-gram", {}, {"CBOW": {"word2vec": "cbow"}}),
        ]
