"""What `make bench-check` holds our figures to. The counts are those of the default `--objects`."""

from typing import NamedTuple

Rounds = dict[str, dict[str, list[dict[str, float]]]]
"""By scenario and contender, the figures of each round."""


class Target(NamedTuple):
    name: str
    scenario: str
    figure: str
    at_most: float
    to: str = ""
    """The target is a ratio to this contender's figure in the same round."""
    to_scenario: str = ""
    """Where that contender ran, if not in the same scenario."""
    contender: str = "ours"

    def values(self, rounds: Rounds) -> list[float]:
        """One for each round, or none if what it needs was not run."""

        def figures(scenario: str, contender: str) -> list[float]:
            return [each[self.figure] for each in rounds.get(scenario, {}).get(contender, ())]

        ours = figures(self.scenario, self.contender)
        if not self.to:
            return ours
        theirs = figures(self.to_scenario or self.scenario, self.to)
        return [our / their for our, their in zip(ours, theirs, strict=False)]


TARGETS = [
    Target("writes in a life", "backlog", "writes", 3),
    Target("writes with the admission policy", "admission_policy", "writes", 2),
    Target("writes on restart and resync", "restart", "writes", 0),
    Target("CPU to kopf per step", "backlog", "cpu", 0.25, to="kopf_per_step"),
    Target("CPU to tuned kopf", "backlog", "cpu", 0.9, to="kopf_tuned"),
    Target(
        "Finalizer: CPU to tuned kopf",
        "backlog",
        "cpu",
        0.9,
        to="kopf_tuned",
        contender="finalizer",
    ),
    Target("drain time to the floor", "backlog", "seconds", 1.3, to="floor"),
    Target("one delete, p50, to tuned kopf", "single_delete", "p50_ms", 1.3, to="kopf_tuned"),
    Target("outage: writes per object", "outage", "writes", 2),
    Target("outage: calls to tuned kopf's", "outage", "backend_calls", 0.1, to="kopf_tuned"),
    Target("outage: seconds to drain", "outage", "drain_seconds", 15),
    Target("10,000: CPU to tuned kopf", "large", "cpu", 0.8, to="kopf_tuned"),
    Target("10,000: drain time to the floor", "large", "seconds", 1.25, to="floor"),
    Target("10,000: peak MB", "large", "peak_mb", 200),
    Target("10,000: memory to tuned kopf's", "large", "peak_mb", 1, to="kopf_tuned"),
    Target("hung backend: seconds elsewhere", "hung_backend", "seconds", 1),
    Target("failover: time to kopf's listing", "failover", "seconds", 1 / 3, to="kopf_listing"),
    Target("Backup: CPU in a life to ff2f47d's", "backup", "life_cpu_ms", 0.8, to="ff2f47d"),
    Target("Database: CPU in a life to ff2f47d's", "database", "life_cpu_ms", 0.8, to="ff2f47d"),
    Target("Wormhole: CPU in a life to ff2f47d's", "wormhole", "life_cpu_ms", 0.8, to="ff2f47d"),
    Target("100,000: peak MB", "huge", "peak_mb", 512 * 2**20 / 1e6),
    Target("100,000: time to that of 10,000", "huge", "seconds", 12, "ours", to_scenario="large"),
]
