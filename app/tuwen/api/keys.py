"""Signing in, and managing keys."""

from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel, Field

from tuwen.api.guard import TheService, guarded_router, key_of
from tuwen.api.problems import UnauthorizedError
from tuwen.api.views import Items, UtcTime
from tuwen.catalogue.drafts import Id, Name
from tuwen.schema import Key
from tuwen.scopes import Scope

anyone = guarded_router(None, "/v1", "keys")
holder = guarded_router(Scope.SEARCH, "/v1", "keys")
admin = guarded_router(Scope.ADMIN, "/v1/admin/keys", "keys")
ROUTERS = (anyone, holder, admin)


class SignIn(BaseModel, extra="forbid"):
    code: Name = Field(description="From the link that `tuwen serve` prints on a terminal.")


class NewKey(BaseModel, extra="forbid"):
    scope: Scope
    name: Name | None = Field(None, description="A note on who holds it.")


class OwnKey(BaseModel, from_attributes=True):
    id: int | None = Field(description="Null for the key in `TUWEN_ADMIN_KEY`.")
    scope: Scope
    expires_at: UtcTime | None = Field(description="Only a key from a sign-in link expires.")


class KeyView(OwnKey):
    id: int
    name: str
    created_at: UtcTime
    revoked_at: UtcTime | None


class CreatedKey(KeyView):
    key: str = Field(description="The secret. Only its hash is stored, so it is never shown again.")


@anyone.post("/sign-in", status_code=201)
def sign_in(service: TheService, response: Response, body: SignIn) -> CreatedKey:
    """Trade a one-time code for an `admin` key that lasts 7 days."""
    if not (created := service.keys.redeem(body.code)):
        raise UnauthorizedError(
            "invalid_code",
            "This sign-in link has been used or has expired. Use a key, or start `tuwen serve` "
            "again for a new link.",
        )
    return _revealed(response, *created)


@holder.get("/key", response_model=OwnKey)
def read_own_key(service: TheService, request: Request) -> Any:
    """What the request's key may do."""
    configured = OwnKey(id=None, scope=Scope.ADMIN, expires_at=None)
    return service.keys.stored(key_of(request)) or configured


@admin.get("", response_model=Items[KeyView])
def list_keys(service: TheService) -> Any:
    """Oldest first, revoked ones too. The key in `TUWEN_ADMIN_KEY` is not among them."""
    return {"items": service.keys.all()}


@admin.post("", status_code=201)
def create_key(service: TheService, response: Response, body: NewKey) -> CreatedKey:
    return _revealed(response, *service.keys.create(body.scope, body.name or ""))


@admin.delete("/{id}", status_code=204)
def revoke_key(service: TheService, id: Id) -> None:
    """It takes effect at once."""
    service.keys.revoke(id)


def _revealed(response: Response, key: Key, secret: str) -> CreatedKey:
    response.headers["Cache-Control"] = "no-store"
    return CreatedKey(**dict(KeyView.model_validate(key)), key=secret)
