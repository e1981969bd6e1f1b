"""The log, as lines of text or of JSON."""

import json
import logging
from datetime import UTC, datetime

from asgi_correlation_id import correlation_id

from tuwen.settings import Settings

requests = logging.getLogger("tuwen.requests")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": correlation_id.get(),
            "trace": self.formatException(record.exc_info) if record.exc_info else None,
            **getattr(record, "fields", {}),
        }
        return json.dumps({name: value for name, value in fields.items() if value is not None})


def start_logging(settings: Settings) -> None:
    handler, plain = logging.StreamHandler(), "%(asctime)s %(levelname)s %(message)s"
    structured = settings.log_format == "json"
    handler.setFormatter(_Json() if structured else logging.Formatter(plain))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("tuwen").setLevel(logging.INFO)
    requests.setLevel(logging.INFO if structured else logging.WARNING)
