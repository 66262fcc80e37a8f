"""One unowned kind's companions. Only the leader writes them, so they need no watch."""

from finalizers.kube.client import CONFIGMAPS, Body, Client, Name
from finalizers.reporting.logs import log
from finalizers.shapes.unowned import KEY, LABEL, Companion, companion_name


class Companions:
    def __init__(self, client: Client, namespace: str, kind: str, label: str) -> None:
        self._client, self._namespace, self._kind, self._label = client, namespace, kind, label
        self._stored: dict[Name, tuple[Companion, Body]] = {}
        """Each with its ConfigMap's metadata."""

    def names(self) -> set[Name]:
        return set(self._stored)

    def get(self, name: Name) -> Companion | None:
        return self._stored[name][0] if name in self._stored else None

    async def load(self) -> None:
        ours = f"{LABEL}={self._label}"
        async for configmap in self._client.list(CONFIGMAPS, self._namespace, labels=ours):
            try:
                self._learn(configmap)
            except ValueError as error:  # Its object's pass meets this again, and stops there.
                log.warning(str(error))

    async def read(self, name: Name) -> Companion | None:
        """As it is now. Raises ValueError if there is one that cannot be read."""
        stored_as = companion_name(self._kind, name)
        if configmap := await self._client.get(CONFIGMAPS, stored_as, self._namespace):
            return self._learn(configmap)
        self._stored.pop(name, None)
        return None

    async def store(self, companion: Companion) -> None:
        """Write it unless it is stored already. Raises `ApiError` (409) if it was changed."""
        name = Name(companion.namespace, companion.name)
        earlier, meta = self._stored.get(name, (None, None))
        if companion == earlier:
            return
        data = {KEY: companion.model_dump_json(by_alias=True, exclude_none=True, indent=2)}
        new = {
            "name": companion_name(self._kind, name),
            "namespace": self._namespace,
            "labels": {LABEL: self._label},
        }
        write = self._client.replace if meta else self._client.create
        self._learn(await write(CONFIGMAPS, {"metadata": meta or new, "data": data}))

    async def delete(self, name: Name) -> None:
        await self._client.delete(CONFIGMAPS, {"metadata": self._stored[name][1]})
        del self._stored[name]

    def _learn(self, configmap: Body) -> Companion:
        meta = {
            key: value for key, value in configmap["metadata"].items() if key != "managedFields"
        }
        try:
            companion = Companion.parse(configmap)
        except ValueError:
            raise ValueError(
                f"this release cannot read the ConfigMap {Name.of(configmap)}"
            ) from None
        self._stored[Name(companion.namespace, companion.name)] = companion, meta
        return companion
