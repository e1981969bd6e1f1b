"""The settings that every recipe gives to the training loop."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, model_validator

from tuwen_models.activations import Activation

OptimizerName = Literal["sgd", "rmsprop", "adam", "adadelta"]
ScheduleName = Literal["restart", "stepped", "constant", "decay", "cosine"]
Rate = Annotated[float, Field(ge=1e-6, le=100, description="The first and highest learning rate.")]
Weight = Annotated[float, Field(ge=0, le=1000)]

# A recipe's own rate is for SGD, and would ruin a run under any of these.
USUAL_RATES: dict[OptimizerName, float] = {"rmsprop": 0.0003, "adam": 0.001, "adadelta": 1.0}


class LoopConfig(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    least_epochs: ClassVar[int] = 8  # where `epochs` is left to be fitted

    seed: int = Field(0, ge=0, lt=2**32)
    epochs: int | None = Field(
        None, gt=0, le=100_000, description="By default, fitted to the data."
    )
    batch_size: int = Field(100, gt=1, le=10_000)
    optimizer: OptimizerName = Field(
        "sgd", description="Any but `sgd` brings its own default rate, and keeps it constant."
    )
    rate: Rate
    schedule: ScheduleName = "restart"
    restarts: int = Field(2, ge=0, le=100, description="Where `period` is left to be fitted.")
    period: int | None = Field(None, gt=0, description="In batches. By default, fitted to the run.")
    decay: float | None = Field(None, gt=0, lt=1, description="Of the rate, after each period.")
    floor_share: float = Field(0.005, gt=0, lt=0.5, description="The lowest rate, over the first.")
    momentum: float = Field(0.9, ge=0, lt=1, description="For `sgd`.")
    weight_decay: Weight = 0.0
    max_gradient_norm: float = Field(gt=0)
    clip_each_tensor: bool = Field(False, description="To that norm, instead of all together.")
    activation: Activation = "relu"
    mixed_precision: bool = Field(True, description="Products in bf16, where the hardware has it.")

    @model_validator(mode="before")
    @classmethod
    def _suit_optimizer(cls, given: Any) -> Any:
        for name, rate in USUAL_RATES.items():
            if isinstance(given, dict) and given.get("optimizer") == name:
                return {"rate": rate, "schedule": "constant"} | given
        return given

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if self.schedule == "constant" and self.period:
            raise ValueError("a constant rate has no `period`; choose a `schedule`")
        if self.decay and self.schedule in ("constant", "cosine"):
            raise ValueError(f"the schedule `{self.schedule}` has no `decay`")
        if self.decay and not self.period and self.schedule == "restart":
            raise ValueError("with restarts, `decay` needs a `period`")
        return self

    def rate_share(self, parameter: str) -> float:
        """What the rate is multiplied by for the parameter of this name."""
        return 1.0
