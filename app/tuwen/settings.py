"""Settings, read from TUWEN_* environment variables."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import (
    AfterValidator,
    AnyUrl,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tuwen_models.errors import InputError

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


def _origin(text: str) -> str:
    """As a browser sends it: in lower case, without a default port or a closing slash."""
    if text == "*":
        return text
    with suppress(ValidationError):
        url = AnyUrl(text)
        if url.host and "*" not in text and url.path in (None, "/") and not url.query:
            return str(url).removesuffix("/")
    raise PydanticCustomError("origin", "Give origins such as https://shop.example.com, or *")


Origin = Annotated[str, AfterValidator(_origin)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TUWEN_", env_ignore_empty=True, frozen=True)

    data_dir: Folder = Field(default_factory=lambda: platformdirs.user_data_path("tuwen"))
    cache_dir: Folder = Field(default_factory=lambda: platformdirs.user_cache_path("tuwen"))
    database_url: SecretStr | None = None
    storage_url: str | None = Field(None, pattern=r"^s3://[\w.-]+(/.*)?$")
    milvus_url: HttpUrl | None = None
    milvus_token: SecretStr = SecretStr("")
    log_format: Literal["text", "json"] = "text"
    admin_key: SecretStr | None = Field(None, min_length=8)
    public_url: HttpUrl | None = None
    public_metadata: Annotated[frozenset[str], NoDecode] = frozenset()
    cors_origins: Annotated[frozenset[Origin], NoDecode] = frozenset()
    url_lifetime_seconds: int = Field(3600, gt=0)
    max_request_bytes: int = Field(100 * 2**20, gt=0)
    max_import_bytes: int = Field(4 * 2**30, gt=0)
    max_concurrent_requests: int = Field(128, gt=0)
    search_requests_per_minute: int = Field(1200, gt=0)
    region_cache_bytes: int = Field(32 * 2**30, ge=0)  # VQA v1 needs 23 GiB.

    @field_validator("public_metadata", "cors_origins", mode="before")
    @classmethod
    def _comma_separated(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        return value

    def embedded(self, data_dir: Path) -> Settings:
        """For the installation that lies wholly in that folder."""
        shared = dict.fromkeys(("database_url", "storage_url", "milvus_url"))
        return self.model_copy(update={"data_dir": data_dir.absolute(), **shared})

    @property
    def models_dir(self) -> Path:
        return self.data_dir / "models"

    @property
    def snapshots_dir(self) -> Path:
        return self.data_dir / "indexes"

    @property
    def jobs_dir(self) -> Path:
        return self.data_dir / "jobs"

    @property
    def feature_cache(self) -> Path:
        return self.cache_dir / "features"

    @property
    def region_cache(self) -> Path:
        return self.cache_dir / "regions"


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        causes = (f"TUWEN_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        raise InputError("bad_setting", " ".join(causes)) from None
