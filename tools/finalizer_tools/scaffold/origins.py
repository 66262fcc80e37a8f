"""The operators that a project can start from."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from finalizer_tools.scaffold import suite


@dataclass(frozen=True)
class Origin:
    name: str
    """As in `--from`."""
    kind: str
    package: str
    backend: str = ""
    """What its backend's kind adds to its own, as Server does in DatabaseServer."""
    everyday_word: bool = False
    """Whether its name also means something else in its code, as "database" does."""
    test_extras: tuple[str, ...] = ("testing",)
    """The suite's extras that its tests need."""

    @property
    def word(self) -> str:
        return self.kind.lower()

    @property
    def group(self) -> str:
        return f"{self.word}.example.com"

    @property
    def is_shipped(self) -> bool:
        """Whether it is one of the suite's operators, and not only a template."""
        return self.name in SHIPPED

    @property
    def code(self) -> Path:
        return Path(str(resources.files(self.package)))

    @property
    def home(self) -> Path:
        """The folder with its README.md and examples."""
        return suite.files() / "operators" / self.name if self.is_shipped else self.code


SMALLEST = Origin("smallest", "Smallest", "finalizer_tools.scaffold.smallest")
SERVICE = Origin("service", "Placeholder", "finalizer_tools.scaffold.service", "Server")
SHIPPED = {
    origin.name: origin
    for origin in (
        Origin(
            "backup", "Backup", "backup_operator", "Location", test_extras=("testing", "sandbox-s3")
        ),
        Origin("database", "Database", "database_operator", "Server", everyday_word=True),
        Origin("wormhole", "Wormhole", "wormhole_operator", "Pool"),
    )
}
BY_NAME = {origin.name: origin for origin in (SMALLEST, SERVICE, *SHIPPED.values())}
