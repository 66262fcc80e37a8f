"""What a pass knows about its object's backend. Three classes answer the same questions."""

import asyncio
import base64
import contextlib
import dataclasses
import re
from collections.abc import Awaitable, Callable, Iterator

from finalizers.api.calls import Calls
from finalizers.api.controller import Connection, ProbeFunction
from finalizers.api.failures import Unfinished, explain, one_line
from finalizers.api.models import Backend
from finalizers.backends.probe import Probe
from finalizers.kube.client import Body
from finalizers.kube.models import Metadata
from finalizers.leftovers.record import Place
from finalizers.steps import Blocked, Unreachable, Wait

ReadNamespace = Callable[[str], Awaitable[Metadata | None]]

_SENSITIVE = re.compile("password|secret|token|key", re.IGNORECASE)


class BackendHandle:
    """This base class serves a kind that has no backends: it is always there and always well."""

    place = Place()
    exists = True
    down: str | None = None
    """While its check gets no answer, why. Steps then fail at once, without calling it."""

    @property
    def healthy(self) -> bool:
        """Whether nothing is known to be wrong with it."""
        return True

    @property
    def recovery_window(self) -> str | None:
        """The least `recoveryWindow` of its objects."""
        return None

    def client(self) -> Connection | None:
        """What steps get as `ctx.backend`. Raises `Blocked` while there is no use in calling it."""
        return None

    async def why_not_admit(
        self, namespace: str, read_namespace: ReadNamespace, *, new: bool, keeps_backend: bool
    ) -> Unfinished | None:
        """What keeps an object's normal steps from running.

        `new`: no step has run for it yet. `keeps_backend`: a deleted backend would wait for it.
        """
        return None

    def why_not_clean_up(self) -> Unfinished | None:
        return None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep its client open, even if the backend changes meanwhile."""
        yield

    def scrub(self, text: str) -> str:
        return text

    def sanitize(self, unfinished: Unfinished) -> Unfinished:
        """Make a failure's text fit for logs, status and Events."""
        texts = (unfinished.message, unfinished.advice)
        message, advice = (one_line(self.scrub(text)) for text in texts)
        return dataclasses.replace(unfinished, message=message, advice=advice)


class MissingBackend(BackendHandle):
    """The API server has just said that there is no backend of this name."""

    exists = False

    def __init__(self, kind: str, name: str, retry_in: float) -> None:
        self.place = Place(name)
        self._message, self._retry_in = f'there is no {kind} "{name}"', retry_in

    @property
    def healthy(self) -> bool:
        return False

    async def why_not_admit(
        self, namespace: str, read_namespace: ReadNamespace, *, new: bool, keeps_backend: bool
    ) -> Unfinished:
        return explain("admit", Wait(self._retry_in, "BackendNotFound", self._message))

    def why_not_clean_up(self) -> Unfinished:
        advice = "create it again, or set spec.deletionPolicy to Retain"
        message = f"{self._message} to clean up on"
        return explain("admit", Blocked("BackendNotFound", message, advice))


class Credentials(dict[str, str]):
    """The values of a backend's Secret. Asking for a missing key raises a `Blocked` naming it."""

    def __init__(self, secret: Body | None) -> None:
        self._name = secret["metadata"]["name"] if secret else ""
        for key, value in ((secret or {}).get("data") or {}).items():
            self[key] = base64.b64decode(value).decode(errors="replace").rstrip("\r\n")

    def __missing__(self, key: str) -> str:
        if not self._name:
            raise Blocked("BadSecret", "the backend names no Secret", "set its spec.secretName")
        raise Blocked("BadSecret", f'the Secret "{self._name}" has no key "{key}"', "add that key")


@dataclasses.dataclass(eq=False, kw_only=True)
class LoadedBackend(BackendHandle):
    """A backend object with its credentials. A change to either makes a new one of these."""

    kind: str
    parsed: Backend
    place: Place
    credentials: Credentials = dataclasses.field(repr=False)
    connection: Connection | Blocked
    """Or why none could be made."""
    terminating: bool
    """The backend or its Secret is being deleted, so it takes no new object."""
    calls: Calls
    check_timeout: float
    probe: Probe
    probe_timeout: float
    on_recovery: Callable[[], None]
    checking: asyncio.Lock
    """Shared with the handles that this one replaces, whose probe may still be running."""

    def __post_init__(self) -> None:
        self.passes = 0
        self._checked = False
        self._check_failure: Unfinished | None = None

    @property
    def healthy(self) -> bool:
        return self._check_failure is None and not isinstance(self.connection, Blocked)

    @property
    def recovery_window(self) -> str | None:
        return self.parsed.spec.recovery_window

    def client(self) -> Connection:
        if isinstance(problem := self.connection, Blocked):
            raise Blocked(problem.reason, problem.message, problem.advice)
        if self.down is not None:
            raise Unreachable(self.down, may_land=False)
        return problem

    async def why_not_admit(
        self, namespace: str, read_namespace: ReadNamespace, *, new: bool, keeps_backend: bool
    ) -> Unfinished | None:
        named = f'{self.kind} "{self.place.backend}"'
        if namespace and (selector := self.parsed.spec.namespace_selector):
            meta = await read_namespace(namespace)
            if not selector.matches(meta.labels if meta else {}):
                message = f"the namespaceSelector of {named} does not match {namespace}"
                advice = "ask its administrator, or use another"
                return explain("admit", Blocked("NamespaceNotAllowed", message, advice))
        if self.terminating and not keeps_backend:
            message = f"{named}, or its Secret, is being deleted"
            advice = "delete this object, and use another backend"
            return explain("admit", Blocked("BackendTerminating", message, advice))
        if isinstance(self.connection, Blocked):
            return self.sanitize(explain("admit", self.connection))
        # Once a step has run, the object can only go after a cleanup on this backend. On one that
        # has never worked, such as a mistyped DNS zone, it could then not be deleted.
        if new and (failure := await self.check(unless_checked=True)):
            return dataclasses.replace(failure, step="admit")
        return None

    async def check(self, *, unless_checked: bool = False) -> Unfinished | None:
        """Run the author's health check, then the probe if it is due, and remember how it went."""
        if isinstance(connection := self.connection, Blocked):
            return self.sanitize(explain("check", connection))
        if unless_checked and self._checked:
            return self._check_failure
        async with self.checking:
            if unless_checked and self._checked:
                return self._check_failure
            failure = await self._call("check", connection.check, self.check_timeout)
            was_failing, was_down = self._check_failure is not None, self.down is not None
            # Only silence stops steps from trying: a backend that refuses may still clean up.
            # The first message is kept, because a new one would be written to every object.
            silent = failure is not None and failure.outcome == "unreachable"
            self.down = (self.down or failure.message) if failure and silent else None
            if was_down and not silent:
                self.on_recovery()
            failure = failure or await self.probe.outcome(self._run_probe)
            self._checked, self._check_failure = True, failure
            if was_failing and failure is None:
                self.on_recovery()
            return failure

    async def _run_probe(self, probe: ProbeFunction) -> Unfinished | None:
        return await self._call("probe", lambda: probe(self.connection), self.probe_timeout)

    async def _call(
        self, name: str, call: Callable[[], Awaitable[None]], timeout: float
    ) -> Unfinished | None:
        try:
            with self.in_use():
                key = (name, self.kind, self.place.backend)
                await self.calls.run(key, f"the {name}", call, timeout)
        except Exception as error:
            return self.sanitize(explain(name, error))
        return None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self.passes += 1
        try:
            yield
        finally:
            self.passes -= 1

    def scrub(self, text: str) -> str:
        """A library's error may quote the credentials that it was given."""
        for key, value in self.credentials.items():
            if _SENSITIVE.search(key) and len(value) >= 6:
                text = text.replace(value, "[redacted]")
        return text
