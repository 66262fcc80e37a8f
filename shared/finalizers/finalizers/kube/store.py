"""Our own small documents, each in a ConfigMap. No write can overwrite one that it has not read."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from finalizers.kube.client import CONFIGMAPS, Body, Client, Name
from finalizers.kube.models import Model

M = TypeVar("M", bound=Model)


class Stored(NamedTuple, Generic[M]):
    value: M
    configmap: Body


class Unreadable(ValueError):
    """The ConfigMap is damaged, or has a format that this release does not know."""


@dataclass(frozen=True)
class Format(Generic[M]):
    """One sort of document: its model, and the ConfigMap's key that has it as JSON."""

    model: type[M]
    key: str

    def parse(self, configmap: Body) -> Stored[M]:
        """Raises `Unreadable`."""
        text, meta = (configmap.get("data") or {}).get(self.key, ""), configmap["metadata"]
        try:
            return Stored(self.model.model_validate_json(text), configmap)
        except ValueError as error:
            where = f"{meta.get('namespace')}/{meta.get('name')}"
            raise Unreadable(f"this release cannot read the ConfigMap {where}") from error

    def configmap(
        self, name: Name, value: M, labels: Mapping[str, str], replacing: Body | None = None
    ) -> Body:
        """With `replacing`, a write fails unless the stored ConfigMap is still that one."""
        meta: Body = replacing["metadata"] if replacing else name._asdict()
        return {
            "apiVersion": CONFIGMAPS.api_version,
            "kind": CONFIGMAPS.kind,
            "metadata": meta | {"labels": {**meta.get("labels", {}), **labels}},
            "data": {self.key: value.model_dump_json(by_alias=True, exclude_none=True, indent=2)},
        }


@dataclass(frozen=True)
class Store(Generic[M]):
    client: Client
    namespace: str
    format: Format[M]

    async def get(self, name: str) -> Body | None:
        """The ConfigMap as it is now, even if it cannot be read."""
        return await self.client.get(CONFIGMAPS, name, self.namespace)

    async def read(self, name: str) -> Stored[M] | None:
        """Raises `Unreadable`."""
        configmap = await self.get(name)
        return self.format.parse(configmap) if configmap else None

    def list(self, labels: str, *, metadata_only: bool = False) -> AsyncIterator[Body]:
        page = 500 if metadata_only else 50  # A ConfigMap can hold 1 MiB.
        return self.client.list(
            CONFIGMAPS, self.namespace, labels=labels, metadata_only=metadata_only, page=page
        )

    async def write(
        self,
        name: str,
        value: M,
        labels: Mapping[str, str],
        replacing: Body | None = None,
        more_data: Mapping[str, str] | None = None,
    ) -> Stored[M]:
        """Create it, or replace exactly that ConfigMap. Raises `ApiError` (409) if it cannot."""
        configmap = self.format.configmap(Name(self.namespace, name), value, labels, replacing)
        configmap["data"] |= more_data or {}
        send = self.client.replace if replacing else self.client.create
        return Stored(value, await send(CONFIGMAPS, configmap))

    async def delete(self, configmap: Body) -> None:
        """Raises `ApiError` (409) if it has changed since it was read."""
        await self.client.delete(CONFIGMAPS, configmap, if_unchanged=True)
