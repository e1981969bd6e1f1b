"""The time that this process spends in each stage of its work, for Prometheus."""

from prometheus_client import Histogram

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

_SECONDS = Histogram("tuwen_stage_seconds", "Time in each stage", ["stage"], buckets=BUCKETS)
DECODE, QUEUE, ENCODE, SEARCH, DATABASE = map(
    _SECONDS.labels, ("decode", "queue", "encode", "search", "database")
)
