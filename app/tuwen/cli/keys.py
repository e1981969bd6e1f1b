"""`tuwen keys`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tuwen.cli.output import print_table
from tuwen.scopes import Scope

if TYPE_CHECKING:
    from tuwen.keys import Keys

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@app.command("create")
def create(
    scope: Annotated[Scope, typer.Option(help="search: searches. write: the catalogue too.")],
    name: Annotated[str, typer.Option(help="A note on who holds it.")] = "",
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    key, secret = _keys().create(scope, name)
    typer.echo(f"Created key {key.id} with the scope {scope}. It is shown only once:", err=True)
    print(secret)


@app.command("list")
def list_keys() -> None:
    """List the keys, without their secrets."""
    print_table(
        ("id", "scope", "created (UTC)", "revoked (UTC)", "expires (UTC)", "name"),
        (
            (key.id, key.scope, key.created_at, key.revoked_at, key.expires_at, key.name)
            for key in _keys().all()
        ),
    )


@app.command("revoke")
def revoke(key_id: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """Revoke a key. A running server refuses it at once."""
    _keys().revoke(key_id)
    print(f"Revoked key {key_id}.")


def _keys() -> Keys:
    from tuwen.database import Database
    from tuwen.keys import Keys
    from tuwen.settings import read_settings

    settings = read_settings()
    return Keys(Database(settings), settings)
