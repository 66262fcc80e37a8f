"""Prometheus metrics and OpenTelemetry spans."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from finalizers.api.failures import Unfinished
from finalizers.reporting.logs import log

_GAUGES = {
    "leader": ("1 on the replica that does the work.", ()),
    "queue_depth": ("Passes that wait for a worker.", ()),
    "unfinished_objects": ("Objects whose last pass did not run to its end.", ()),
    "paused_objects": ("Objects that the annotation pauses. They are not unfinished.", ()),
    "terminating_objects": ("Deleted objects that still have our finalizer.", ()),
    "oldest_terminating_seconds": ("How long ago the oldest of them was deleted.", ()),
    "leftovers": ("Leftover records.", ("state",)),
    "oldest_leftover_seconds": ("The age of the oldest leftover record.", ("state",)),
    "held_windows": ("Recovery windows that cannot end for now.", ("reason",)),
    "sweep_failing": ("1 if the last sweep of a backend failed.", ("backend",)),
}


class Telemetry:
    def __init__(self, controller: str) -> None:
        self.controller = controller
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        common: dict[str, Any] = {"namespace": "finalizers", "registry": self.registry}
        self.gauges = {
            name: Gauge(name, text, ("controller", *labels), **common)
            for name, (text, labels) in _GAUGES.items()
        }
        self._durations = Histogram(
            "step_duration_seconds",
            "How long steps take.",
            ("controller", "step"),
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300),
            **common,
        )
        self._errors = Counter(
            "step_errors", "Steps that failed.", ("controller", "step", "reason"), **common
        )
        self._tracer: Any = None

    def of(self, controller: str) -> Self:
        """The same metrics and spans, for another Controller of this process."""
        sibling = copy.copy(self)
        sibling.controller = controller
        return sibling

    def count(self, step: str, seconds: float, unfinished: Unfinished | None) -> None:
        self._durations.labels(self.controller, step).observe(seconds)
        if unfinished and unfinished.outcome != "wait":
            self._errors.labels(self.controller, step, unfinished.reason).inc()

    def export_spans(self, service: str) -> None:
        """Send spans if the standard variables name a collector. Needs the `otel` extra."""
        if not any(os.environ.get(f"OTEL_EXPORTER_OTLP_{x}ENDPOINT") for x in ("", "TRACES_")):
            return
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        name = os.environ.get("OTEL_SERVICE_NAME", service)
        provider = TracerProvider(resource=Resource.create({"service.name": name}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = provider.get_tracer("finalizers")

    @contextmanager
    def span(self, name: str) -> Iterator[dict[str, Any]]:
        """Yields the span's attributes to fill in. An `error` among them marks it as failed."""
        attributes: dict[str, Any] = {}
        if self._tracer is None:
            yield attributes
            return
        from opentelemetry.trace import StatusCode

        # An exception's own text has not had secrets removed, so it stays out of the span.
        with self._tracer.start_as_current_span(
            name, record_exception=False, set_status_on_exception=False
        ) as span:
            yield attributes
            span.set_attributes({k: str(v) for k, v in attributes.items() if v is not None})
            if attributes.get("error"):
                span.set_status(StatusCode.ERROR, attributes["error"])

    @contextmanager
    def log_line(self, event: str, name: str, namespace: str = "") -> Iterator[dict[str, Any]]:
        """One log line and one span for all that happens inside. Yields the fields to fill in.

        There is no line unless `result` is set.
        """
        with self.span(f"{self.controller} {event}") as fields:
            fields |= {
                "controller": self.controller,
                "namespace": namespace or None,
                "name": name,
                "result": None,
            }
            yield fields
        if fields["result"]:
            failed = fields["result"] in ("blocked", "unreachable", "error")
            (log.warning if failed else log.info)(event, **fields)


def outcome_fields(unfinished: Unfinished | None, success: str = "success") -> dict[str, Any]:
    """How a pass ended, as fields of its log line."""
    if unfinished is None:
        return {"result": success}
    return {
        "result": unfinished.outcome,
        "step": unfinished.step,
        "reason": unfinished.reason,
        "message": unfinished.message or None,
    }
