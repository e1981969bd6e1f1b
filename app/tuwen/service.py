"""One installation's parts, wired together. The server and the commands both start here."""

from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tuwen.answers import Answers
from tuwen.catalogue.copying import check_photos_moved
from tuwen.catalogue.discards import Discards
from tuwen.catalogue.features import FeatureStore
from tuwen.catalogue.files import PhotoFiles
from tuwen.catalogue.writing import Catalogue
from tuwen.database import Database
from tuwen.jobs.records import Jobs
from tuwen.keys import Keys
from tuwen.search.generation import Generation
from tuwen.search.live import LiveIndex
from tuwen.search.local import LocalGeneration
from tuwen.search.preview import Preview
from tuwen.search.queries import Searcher
from tuwen.settings import Settings
from tuwen.signing import Signer
from tuwen.storage import open_storage
from tuwen.versions import Versions
from tuwen_models.errors import InputError
from tuwen_models.spaces import SharedSpace

if TYPE_CHECKING:
    from tuwen.search.milvus import Milvus


class Service:
    def __init__(self, settings: Settings) -> None:
        if settings.milvus_url and not find_spec("pymilvus"):
            raise InputError(
                "bad_setting", 'For Milvus, install the extra: pip install ".[milvus]"'
            )
        self.settings = settings
        self.database = Database(settings)
        self.storage = open_storage(settings)
        self.keys = Keys(self.database, settings)
        self.signer = Signer(self.database.state().url_secret, settings.url_lifetime_seconds)
        self.files = PhotoFiles(self.storage)
        if settings.storage_url:
            check_photos_moved(self.database, self.files, settings)
        self.versions = Versions(self.database, self.storage, settings.models_dir)
        self.answers = Answers(self.database, self.files, self.versions)
        self._features = FeatureStore(self.database, settings.feature_cache)
        self.jobs = Jobs(self.database, self.storage, settings.jobs_dir)
        self.live = LiveIndex(self.database, self.new_generation)
        self._preview = Preview(self.new_generation)
        self.discards = Discards(self.database, self.files, settings, self._forget)
        self.catalogue = Catalogue(
            self.database, self.files, self._features, self._writing_space, self.discards
        )

    def searcher(self, model_id: str | None = None) -> Searcher:
        """By default, with the live model."""
        generation = self.live.current()
        if model_id and model_id != generation.space.id:
            self.versions.expect(model_id, "retrieval")
            generation = self._preview.of(model_id)
        return Searcher(self.database, generation)

    def new_generation(self, model_id: str) -> Generation:
        parts = self.versions.space(model_id), self.database, self.files, self._features
        if not self._milvus:
            return LocalGeneration(*parts, self.settings.snapshots_dir)
        from tuwen.search.shared import SharedGeneration

        return SharedGeneration(*parts, self._milvus)

    def prune(self, task: str, spare: str) -> None:
        self.versions.prune(task, spare)
        if self._milvus:
            from tuwen.search.shared import drop_unused

            drop_unused(self.database, self._milvus)

    @cached_property
    def _milvus(self) -> Milvus | None:
        if not (url := self.settings.milvus_url):
            return None
        from tuwen.search.milvus import Milvus  # It is an extra.

        return Milvus(str(url).removesuffix("/"), self.settings.milvus_token.get_secret_value())

    def _forget(self, keys: set[str]) -> None:
        self.answers.forget(keys)
        if generation := self.live.generation:
            generation.queries.forget(keys)

    def _writing_space(self) -> SharedSpace:
        """The model that will search a write next, so that the search need not encode it."""
        if generation := self.live.generation:
            return generation.space
        return self.versions.space(self.versions.active_id())
