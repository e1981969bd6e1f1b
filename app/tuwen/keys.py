"""API keys, of which only hashes are stored."""

import hmac
import secrets
from pathlib import Path

from sqlalchemy import bindparam, select

from tuwen.database import Database
from tuwen.schema import MAX_ID, Key, now
from tuwen.scopes import Scope
from tuwen.settings import Settings
from tuwen_models.disk import content_hash, write_atomically
from tuwen_models.errors import NotFoundError

_SCOPE = select(Key.scope).filter_by(hash=bindparam("digest"), revoked_at=None)


class Keys:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        # Never stored, so that changing the setting retires the old key.
        given = settings.admin_key
        self._configured = given and content_hash(given.get_secret_value())
        self.admin_file: Path = settings.data_dir / "admin.key"

    def create(self, scope: Scope, name: str = "") -> tuple[Key, str]:
        key, secret = _new_key(scope, name)
        with self._database.write() as session:
            session.add(key)
        return key, secret

    def ensure_admin(self) -> str | None:
        """If there is no admin key, write a new one to `admin_file` and return it."""
        if self._configured:
            return None
        with self._database.write() as session:
            if session.scalar(select(Key.id).filter_by(scope=Scope.ADMIN, revoked_at=None)):
                return None
            key, secret = _new_key(Scope.ADMIN, self.admin_file.name)
            session.add(key)
            write_atomically(self.admin_file, f"{secret}\n".encode())
        return secret

    def all(self) -> list[Key]:
        with self._database.read() as session:
            return list(session.scalars(select(Key).order_by(Key.id)))

    def revoke(self, key_id: int) -> None:
        with self._database.write() as session:
            if abs(key_id) > MAX_ID or (key := session.get(Key, key_id)) is None:
                raise NotFoundError(
                    "not_found", f"There is no key {key_id}. See `tuwen keys list`."
                )
            key.revoked_at = key.revoked_at or now()

    def scope_of(self, secret: str) -> Scope | None:
        digest = content_hash(secret)
        if self._configured and hmac.compare_digest(digest, self._configured):
            return Scope.ADMIN
        scope = self._database.scalar(_SCOPE, digest=digest)
        return Scope(scope) if scope else None


def _new_key(scope: Scope, name: str) -> tuple[Key, str]:
    # 256 random bits cannot be guessed from their hash, so a slow hash would add nothing.
    secret = f"tuwen_{secrets.token_urlsafe(32)}"
    return Key(hash=content_hash(secret), scope=scope, name=name), secret
