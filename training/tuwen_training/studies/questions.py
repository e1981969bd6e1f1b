"""Li and Lü's comparison of optimisers, on questions with a test split."""

import json
from pathlib import Path

from tuwen_models.disk import content_hash
from tuwen_models.errors import InputError
from tuwen_models.vgg import VggRegions
from tuwen_training.config import USUAL_RATES
from tuwen_training.features import distinct_samples
from tuwen_training.progress import Reporter
from tuwen_training.readers import read_dataset
from tuwen_training.studies.plan import Arm, Comparison, Inputs, Outcome, Settings, rates_around
from tuwen_training.vqa_evaluation import predict, score_answers, single_answers
from tuwen_training.vqa_paper import AttentionConfig, AttentionRun, AttentionTask

# A short run needs less noise. Weight decay would hit the adaptive optimisers far harder than SGD.
REDUCED = {"epochs": 10, "weight_decay": 0.0, "channel_dropout": 0.3, "photo_noise": 0.5}
# The paper's, and for what it omits those of Yang et al. Its 50 epochs of VQA v1 have 3 restarts.
FULL = {
    "epochs": 50,
    "restarts": 3,
    "weight_decay": 0.0005,
    "dropout": 0.5,
    "max_gradient_norm": 0.1,
    "clip_each_tensor": True,
    **dict.fromkeys(("word_dropout", "channel_dropout", "cell_dropout", "photo_noise"), 0.0),
}


class Optimizers:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._dataset = inputs, read_dataset(inputs.data)
        self.seeds = 10 if inputs.preset == "full" else 3
        samples = distinct_samples(self._dataset.photos, inputs.reporter)
        answered = [s for s in samples if any(q.answer for q in s.questions)]
        if not any(sample.split == "test" for sample in answered):
            raise InputError(
                "too_little_data",
                "This study needs photos with a `question` and an `answer`, and some with the "
                "`split` test.",
            )
        samples = inputs.regions.fill(VggRegions(), answered, inputs.reporter)
        self._test = single_answers([sample for sample in samples if sample.split == "test"])
        described = [(s.hash, s.split, [(q.text, q.answer) for q in s.questions]) for s in samples]
        self.data_hash = content_hash(json.dumps(described))

    def comparisons(self) -> list[Comparison]:
        full = self._inputs.preset == "full"
        base: Settings = dict(FULL if full else REDUCED)
        base["epochs"] = self._inputs.epochs or base["epochs"]
        sgd, peak = (base | {"word_rate_share": 800.0}, 0.1) if full else (base, 0.35)
        arms = [
            Arm("static restart", sgd | {"schedule": "restart"}, rates_around(peak)),
            # A rate that never falls has to start lower.
            Arm("momentum", sgd | {"schedule": "constant"}, rates_around(peak / 3)),
            Arm("decay only", sgd | {"schedule": "decay"}, rates_around(peak)),
        ]
        arms += [
            Arm(name, base | {"optimizer": name}, rates_around(usual))
            for name, usual in USUAL_RATES.items()
        ]
        return [Comparison("Optimisers", "Accuracy", arms)]

    def run(self, settings: Settings, scratch: Path) -> Outcome:
        config, cache, quiet = AttentionConfig(**settings), self._inputs.regions, Reporter(True)
        run = AttentionRun(self._dataset, scratch / "bundle", config, cache, quiet)
        curves = run.fit(AttentionTask(run.networks.sighted, run, config, run.words), "Training")
        run.networks.cpu().eval()
        predictions = predict(run.model, self._test, cache, quiet, with_baseline=False)
        return Outcome.of(curves, score_answers(predictions)["accuracy"])
