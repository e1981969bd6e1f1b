"""API keys, of which only hashes are stored, and the one-time codes that are traded for one."""

import hmac
import secrets
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import bindparam, or_, select

from tuwen.database import Database
from tuwen.schema import MAX_ID, Key, now
from tuwen.scopes import Scope
from tuwen.settings import Settings
from tuwen_models.disk import content_hash, write_atomically
from tuwen_models.errors import NotFoundError

CODE_LIFETIME = timedelta(hours=1)
SIGN_IN_LIFETIME = timedelta(days=7)

_SCOPE = (
    select(Key.scope)
    .filter_by(hash=bindparam("digest"), revoked_at=None)
    .where(or_(Key.expires_at.is_(None), Key.expires_at > bindparam("now")))
)


class Keys:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        # Never stored, so that changing the setting retires the old key.
        given = settings.admin_key
        self._configured = given and content_hash(given.get_secret_value())
        self.admin_file: Path = settings.data_dir / "admin.key"
        self._codes: dict[str, datetime] = {}  # when each hash expires

    def create(
        self, scope: Scope, name: str = "", expires_at: datetime | None = None
    ) -> tuple[Key, str]:
        key, secret = _new_key(scope, name)
        key.expires_at = expires_at
        with self._database.write() as session:
            session.add(key)
        return key, secret

    def ensure_admin(self) -> str | None:
        """If there is no lasting admin key, write a new one to `admin_file` and return it."""
        if self._configured:
            return None
        lasting = select(Key.id).filter_by(scope=Scope.ADMIN, revoked_at=None, expires_at=None)
        with self._database.write() as session:
            if session.scalar(lasting):
                return None
            key, secret = _new_key(Scope.ADMIN, self.admin_file.name)
            session.add(key)
            write_atomically(self.admin_file, f"{secret}\n".encode())
        return secret

    def new_code(self) -> str:
        """Only this process knows it."""
        code = secrets.token_urlsafe(24)
        self._codes[content_hash(code)] = now() + CODE_LIFETIME
        return code

    def redeem(self, code: str) -> tuple[Key, str] | None:
        if self._codes.pop(content_hash(code), datetime.min) <= now():
            return None
        return self.create(Scope.ADMIN, "sign-in link", now() + SIGN_IN_LIFETIME)

    def all(self) -> list[Key]:
        with self._database.read() as session:
            return list(session.scalars(select(Key).order_by(Key.id)))

    def stored(self, secret: str) -> Key | None:
        with self._database.read() as session:
            return session.scalar(select(Key).filter_by(hash=content_hash(secret)))

    def revoke(self, key_id: int) -> None:
        with self._database.write() as session:
            if abs(key_id) > MAX_ID or (key := session.get(Key, key_id)) is None:
                raise NotFoundError(
                    "not_found",
                    f"There is no key {key_id}. See `tuwen keys list` or GET /v1/admin/keys.",
                )
            key.revoked_at = key.revoked_at or now()

    def scope_of(self, secret: str) -> Scope | None:
        digest = content_hash(secret)
        if self._configured and hmac.compare_digest(digest, self._configured):
            return Scope.ADMIN
        scope = self._database.scalar(_SCOPE, digest=digest, now=now())
        return Scope(scope) if scope else None


def _new_key(scope: Scope, name: str) -> tuple[Key, str]:
    # 256 random bits cannot be guessed from their hash, so a slow hash would add nothing.
    secret = f"tuwen_{secrets.token_urlsafe(32)}"
    return Key(hash=content_hash(secret), scope=scope, name=name), secret
