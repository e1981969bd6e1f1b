"""A retrain: train on the catalogue, judge against the live model, and perhaps switch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from sqlalchemy.orm import Session

from tuwen.catalogue.features import FeatureStore
from tuwen.catalogue.reading import unused_hashes
from tuwen.catalogue.training_set import StoredEntry, training_set
from tuwen.jobs.reporting import JobReporter
from tuwen.jobs.switching import Switched, prepare
from tuwen.schema import Job, JobKind
from tuwen.service import Service
from tuwen.versions import active_in
from tuwen_models.bundle import Manifest, RecipeName, TaskName, read_bundle
from tuwen_models.disk import content_hash, write_atomically
from tuwen_models.errors import InputError, describe
from tuwen_models.trained import trained_model
from tuwen_training import gate, recipes
from tuwen_training.config import LoopConfig
from tuwen_training.datasets import Dataset
from tuwen_training.regions import RegionCache
from tuwen_training.retrieval_adapt import LABELS_UNUSED

OWN_SCALE = (
    "A `paper` model reads only its captions' words, and its scores have their own scale. "
    "Choose `min_score` again."
)


class Retrain(BaseModel, extra="forbid"):
    task: TaskName = "retrieval"
    recipe: RecipeName = "adapt"
    activate: Literal["if_better", "always", "never"] = "if_better"
    hyperparameters: dict[str, Any] = Field(
        {}, description="GET /v1/admin/recipes lists them.", examples=[{"epochs": 40}]
    )

    def config(self) -> LoopConfig:
        config = recipes.CONFIGS[self.task, self.recipe]
        try:
            return config.model_validate(self.hyperparameters, strict=True)
        except ValidationError as error:
            raise InputError(
                "invalid_request",
                f"hyperparameters: {describe(error.errors()[:10])}. This recipe takes "
                f"{', '.join(config.model_fields)}.",
            ) from None


class Retrained(Switched):
    reason: str = Field(description="Why the model was activated or not.")
    gate: gate.Verdict
    warnings: list[str]


def submit_retrain(service: Service, request: Retrain) -> Job:
    """Refuse now what would otherwise fail later."""
    config, dataset = request.config(), training_set(service.database, request.task)
    shortages = recipes.shortages(config, dataset)
    if request.activate == "if_better":
        seen = service.versions.seen_by(service.versions.active_id(request.task))
        if shortage := gate.shortage(request.task, gate.held_out_photos(dataset, seen)):
            shortages.append(
                f"{shortage} About a fifth of the photos that have no `split` are held out. Add "
                "photos, give some the split `test`, or set `activate` to `always` or `never`."
            )
    if shortages:
        raise InputError("too_little_data", " ".join(shortages))
    return service.jobs.submit(JobKind.RETRAIN, request.model_dump(), request.task)


def run_retrain(
    service: Service, job: Job, reporter: JobReporter
) -> Callable[[Session], BaseModel]:
    request, versions = Retrain.model_validate(job.request), service.versions
    folder = service.jobs.folder(job.id)
    dataset = _frozen(service, request.task, folder / "photos.json")
    caches = _caches(service, dataset, folder)

    reporter.phase(until=0.75, share=0.25 if request.task == "vqa" else 0.6)
    if not (out := folder / "bundle").exists():
        recipes.train(request.config(), dataset, out, *caches, reporter)

    reporter.phase(until=0.85, share=0.3)
    live_id, bundle = versions.active_id(request.task), read_bundle(out)
    verdict = gate.judge(versions.model(live_id), trained_model(bundle), dataset, *caches, reporter)
    reporter.note(verdict.reason)
    model_id = versions.add(out, job.id, verdict.model_dump())
    service.prune(request.task, spare=model_id)

    reporter.phase(until=0.95)
    wanted = request.activate == "always" or (request.activate == "if_better" and verdict.passed)
    index = prepare(service, model_id, reporter) if wanted else {}

    def conclude(session: Session) -> Retrained:
        previous = active_in(session, request.task)
        overtaken = request.activate == "if_better" and previous != live_id
        if activated := wanted and not overtaken:
            versions.set_active(session, model_id, job.id)
        return Retrained(
            model=model_id,
            previous=previous,
            activated=activated,
            index=index,
            reason=f"{verdict.reason} {_decision(request, verdict, activated, overtaken)}",
            gate=verdict,
            warnings=_warnings(bundle.manifest, dataset),
        )

    return conclude


def _frozen(service: Service, task: TaskName, path: Path) -> Dataset:
    """The catalogue as the job first saw it, so that a checkpoint outlives later writes.

    Photos that were deleted since are not trained on, though that means starting afresh.
    """
    layout = TypeAdapter(Dataset)
    if not path.exists():
        write_atomically(path, layout.dump_json(training_set(service.database, task)))
    photos = layout.validate_json(path.read_bytes()).photos
    with service.database.read() as session:
        gone = set(unused_hashes(session, [str(photo.hash) for photo in photos]))
    return Dataset([StoredEntry(each, service.files) for each in photos if each.hash not in gone])


def _caches(service: Service, dataset: Dataset, folder: Path) -> tuple[FeatureStore, RegionCache]:
    settings = service.settings
    if settings.storage_url:  # A delete on another machine could not clear this one's caches.
        settings = settings.model_copy(update={"cache_dir": folder / "cache"})
    own = {str(photo.hash) for photo in dataset.photos}
    own.update(content_hash(each.text) for photo in dataset.photos for each in photo.captions)
    return (
        FeatureStore(service.database, settings.feature_cache, own),
        RegionCache(settings.region_cache, settings.region_cache_bytes),
    )


def _warnings(manifest: Manifest, dataset: Dataset) -> list[str]:
    if manifest.task == "vqa":
        return []
    unused = not manifest.labels and any(photo.labels for photo in dataset.photos)
    own = [OWN_SCALE] * (manifest.recipe == "paper") + [LABELS_UNUSED] * unused
    return own + dataset.label_warnings()


def _decision(request: Retrain, verdict: gate.Verdict, activated: bool, overtaken: bool) -> str:
    if activated:
        overridden = "It is active all the same, because `activate` is `always`."
        return "It is active." if verdict.passed else overridden
    if request.activate == "never":
        return "It is kept inactive, because `activate` is `never`."
    if overtaken:
        return "It is kept inactive, because another model was activated after the comparison."
    usual = " The `paper` recipe usually needs that." * (request.recipe == "paper")
    return f"It is kept inactive. To override, activate it or use `activate: always`.{usual}"
