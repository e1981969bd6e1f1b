"""Label and metadata filters, as SQL conditions on items."""

import json
import math
import operator
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, and_, false, not_, or_, select

from tuwen.schema import Item, Kind, Label, MetadataField
from tuwen_models.errors import InputError

MAX_CONDITIONS = 50
MAX_CHOICES = 200

_ORDER = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_OPERATORS = ("eq", "ne", "in", *_ORDER)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_EXACT_IN_A_DOUBLE = 2**53

Scalar = str | int | float | bool
Condition = ColumnElement[bool]


def metadata_fields(value: Any, name: str = "") -> Iterator[MetadataField]:
    """What filters see: nested names joined by dots, and each element of a list."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from metadata_fields(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for inner in value:
            yield from metadata_fields(inner, name)
    elif value is not None:
        text = _as_text(value)
        # Table cells are text, so "49.90" must compare as a number while "007" stays "007".
        number = float(text) if _NUMBER.fullmatch(text) else None
        yield MetadataField(name=name, text=text, number=number)


@dataclass(frozen=True)
class Filter:
    """Items with any of `labels`, whose metadata passes every test: field → operator → value."""

    labels: Sequence[str]
    tests: dict[str, dict[str, Any]]

    @classmethod
    def parse(cls, labels: Sequence[str] = (), metadata: str | None = None) -> Filter:
        try:
            fields = json.loads(metadata or "{}")
            json.dumps(fields, ensure_ascii=False).encode()  # Refuses half of a surrogate pair.
        except (ValueError, RecursionError) as error:
            raise _bad_filter(f"It is not JSON ({error}).") from None
        if not isinstance(fields, dict):
            raise _bad_filter("It must be a JSON object.")
        if len(fields) > MAX_CONDITIONS:
            raise _bad_filter(f"It can name at most {MAX_CONDITIONS} fields.")
        labels = [unicodedata.normalize("NFC", name.strip()) for name in labels if name.strip()]
        return cls(labels, {name: _tests(name, wanted) for name, wanted in fields.items()})

    def conditions(self, kind: Kind, within: Sequence[int] | None = None) -> list[Condition]:
        """A caption or question has its photo's labels too, and the fields that it lacks.

        With `within`, they are right for those items only, and read no other item's rows.
        """
        inherits = kind != Kind.IMAGE
        labels, fields = _rows_of(Label, within), _rows_of(MetadataField, within)
        conditions: list[Condition] = []
        if self.labels:
            labelled = select(labels.c.item_id).where(labels.c.name.in_(self.labels))
            conditions.append(
                or_(Item.id.in_(labelled), _photo_in(labelled) if inherits else false())
            )
        for name, tests in self.tests.items():
            if wanted := [_compare(fields, op, value) for op, value in tests.items() if op != "ne"]:
                conditions.append(_has(fields, name, and_(*wanted), inherits))
            if "ne" in tests:
                equal = _compare(fields, "eq", tests["ne"])
                conditions.append(not_(_has(fields, name, equal, inherits)))
        return conditions


def _tests(name: str, wanted: Any) -> dict[str, Any]:
    tests: dict[str, Any] = (
        wanted if isinstance(wanted, dict) else {"in" if isinstance(wanted, list) else "eq": wanted}
    )
    if not tests or not set(tests) <= set(_OPERATORS):
        raise _bad_filter(
            f"The operators for {name!r} are {', '.join(_OPERATORS)}. "
            f"Name a nested field with a dot, as in '{name}.inner'."
        )
    for op, value in tests.items():
        if op == "in" and not (isinstance(value, list) and len(value) <= MAX_CHOICES):
            raise _bad_filter(f"`in` takes a list of at most {MAX_CHOICES} values.")
        for each in value if op == "in" else [value]:
            if not isinstance(each, Scalar) or (_is_number(each) and math.isnan(_double(each))):
                raise _bad_filter(f"Compare {name!r} with text, a number, true or false.")
    return tests


def _rows_of(table: type[Label | MetadataField], within: Sequence[int] | None) -> FromClause:
    if within is None:
        return table.__table__
    photos = select(Item.image_id).where(Item.id.in_(within)).correlate(None)
    own = select(table).where(or_(table.item_id.in_(within), table.item_id.in_(photos)))
    return own.cte().prefix_with("MATERIALIZED")  # Or the planner would start from the values.


def _has(fields: FromClause, name: str, condition: Condition, inherits: bool) -> Condition:
    named = select(fields.c.item_id).where(fields.c.name == name)
    passing = named.where(condition)
    if not inherits:
        return Item.id.in_(passing)
    return or_(Item.id.in_(passing), and_(_photo_in(passing), Item.id.not_in(named)))


def _photo_in(ids: Select[Any]) -> Condition:
    # Without the first test a caption with no photo gives NULL, which `ne` could not negate.
    return and_(Item.image_id.is_not(None), Item.image_id.in_(ids))


def _compare(fields: FromClause, op: str, value: Any) -> Condition:
    if op in _ORDER:
        ordered: Condition = (
            _ORDER[op](fields.c.number, _double(value))
            if _is_number(value)
            else _ORDER[op](fields.c.text, _as_text(value))
        )
        return ordered
    values = value if op == "in" else [value]
    # Long ids that differ would round to one double, so they compare by their digits.
    numbers = [v for v in values if _is_number(v) and abs(v) < _EXACT_IN_A_DOUBLE]
    return or_(fields.c.number.in_(numbers), fields.c.text.in_([_as_text(v) for v in values]))


def _is_number(value: Scalar) -> bool:
    return not isinstance(value, str | bool)


def _double(number: Scalar) -> float:
    return float(str(number))  # Through text, an enormous integer gives infinity and no error.


def _as_text(value: Scalar) -> str:
    text = unicodedata.normalize("NFC", value) if isinstance(value, str) else json.dumps(value)
    # Spreadsheets write TRUE, and pandas True.
    return text.lower() if text.lower() in ("true", "false") else text


def _bad_filter(cause: str) -> InputError:
    example = '{"brand": "acme", "price": {"lte": 50}}'
    return InputError("bad_filter", f"The filter is wrong. {cause} An example: {example}")
