"""Captions and question-answer pairs."""

from typing import Any

from fastapi import APIRouter, Response

from tuwen.api.guard import TheService
from tuwen.api.items import CREATED_OR_UPDATED, Batch, item_router, show_saved
from tuwen.api.views import Caption, Items, ItemView, Question, TheAudience
from tuwen.catalogue.drafts import CaptionDraft, CaptionEdit, Draft, QuestionDraft, QuestionEdit
from tuwen.schema import Kind


def _text_router(
    kind: Kind, view: type[ItemView], draft: type[Draft], edit: type[Draft]
) -> APIRouter:
    router = item_router(kind, view, edit)
    creating: dict[str, Any] = {"status_code": 201, "responses": CREATED_OR_UPDATED}

    @router.post("", name=f"create_{kind}", response_model=view, **creating)
    def create_one(
        service: TheService,
        audience: TheAudience,
        response: Response,
        body: draft,  # type: ignore[valid-type]
    ) -> Any:
        """Updates the item with the same `external_id` or, with none, the same words and photo."""
        saved = service.catalogue.save_texts(kind, [body])
        return show_saved(audience, response, saved)["items"][0]

    @router.post(
        "/batch",
        name=f"create_{kind}s",
        response_model=Items[view],  # type: ignore[valid-type]
        **creating,
    )
    def create_many(
        service: TheService,
        audience: TheAudience,
        response: Response,
        body: Batch[draft],  # type: ignore[valid-type]
    ) -> Any:
        return show_saved(audience, response, service.catalogue.save_texts(kind, body.items))

    return router


ROUTERS = (
    _text_router(Kind.CAPTION, Caption, CaptionDraft, CaptionEdit),
    _text_router(Kind.QUESTION, Question, QuestionDraft, QuestionEdit),
)
