"""The operators that a project can start from."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from finalizer_tools.scaffold import suite


@dataclass(frozen=True)
class Origin:
    kind: str
    package: str
    backend: str = ""
    """What its backend's kind adds to its own, as Server does in DatabaseServer."""
    everyday_word: bool = False
    """Whether its name also means something else in its code, as "database" does."""

    @property
    def word(self) -> str:
        return self.kind.lower()

    @property
    def group(self) -> str:
        return f"{self.word}.example.com"

    @property
    def code(self) -> Path:
        return Path(str(resources.files(self.package)))

    @property
    def home(self) -> Path:
        """The folder with its README.md and examples."""
        return self.code if self is SMALLEST else suite.files() / "operators" / self.word


SMALLEST = Origin("Smallest", "finalizer_tools.scaffold.smallest")
SHIPPED = {
    "backup": Origin("Backup", "backup_operator", "Location"),
    "database": Origin("Database", "database_operator", "Server", everyday_word=True),
    "wormhole": Origin("Wormhole", "wormhole_operator", "Pool"),
}
