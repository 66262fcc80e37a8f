"""The annotation that tells the operator to leave an object alone."""

import math
from collections.abc import Mapping

from finalizers.steps import Unfinished

ANNOTATION = "finalizers.example.com/paused"

PAUSED = Unfinished(
    "admit",
    "blocked",
    "Paused",
    f"the annotation {ANNOTATION} is set, so no step runs",
    "remove that annotation to resume",
    retry_in=math.inf,  # Removing the annotation causes a pass.
)


def is_paused(annotations: Mapping[str, str]) -> bool:
    """Someone who writes "True" or "yes" means it too, so only "false" does not pause."""
    return annotations.get(ANNOTATION, "false").strip().lower() != "false"
