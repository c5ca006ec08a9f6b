"""A server's log: text on a terminal, and otherwise one JSON object on each line."""

import json
import logging
import sys
from datetime import UTC, datetime


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def start_logging() -> None:
    handler, text = logging.StreamHandler(), "%(asctime)s %(levelname)s %(message)s"
    handler.setFormatter(logging.Formatter(text) if sys.stderr.isatty() else _Json())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("hushrec").setLevel(logging.INFO)
