"""A question about a photo."""

from typing import Annotated

from pydantic import BaseModel, Field

from tuwen.api.guard import TheService, guarded_router
from tuwen.api.items import ModelChoice, Multipart, OnePhoto
from tuwen.api.views import TheAudience
from tuwen.catalogue.drafts import Text
from tuwen.scopes import Scope

router = guarded_router(Scope.SEARCH, "/v1/answers", "answers")
ROUTERS = (router,)


class Asking(OnePhoto, ModelChoice, extra="forbid"):
    question: Text


class Answer(BaseModel):
    answer: str
    confidence: float = Field(description="The model's probability for it, from 0 to 1.")


class Answers(BaseModel):
    answers: list[Answer] = Field(description="Up to five, the best first.")
    attention: list[list[list[float]]] = Field(
        description="[step][row][column]. Each grid is stretched over the whole upright photo, "
        "from its top left, and sums to 1."
    )
    model: str = Field(description="The id of the model version that answered.")
    warnings: list[str]


@router.post("")
def answer_question(
    service: TheService, audience: TheAudience, form: Annotated[Asking, Multipart]
) -> Answers:
    """Answer a question about an uploaded or a stored photo. The pretrained model reads English
    only, and the first question waits for it to load."""
    answered = service.answers.about(form.photo(), form.question, form.model_for(audience))
    return Answers(
        answers=[Answer(answer=text, confidence=share) for text, share in answered.reply.answers],
        attention=answered.reply.attention.astype(float).round(7).tolist(),
        model=answered.model,
        warnings=answered.warnings,
    )
