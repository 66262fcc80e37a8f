"""Objects in other namespaces. No owner reference can reach there, so a finalizer removes them.

Whoever can write in a namespace can copy our labels and our mark. So a mark is believed only in a
namespace that we chose, and each such namespace is recorded before anything is created in it.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Generic, TypeVar

from finalizers.api import children
from finalizers.api.children import group_of, mark_on, overlay, with_mark
from finalizers.api.context import Context
from finalizers.external import Hold
from finalizers.kube.client import NAMESPACES, Body, Client, Resource
from finalizers.owner import LEAVE_IT, UNMARKED, Owner
from finalizers.steps import Blocked, Wait

Ctx = TypeVar("Ctx", bound=Context[Any, Any, Any])


class CrossNamespaceChildren(ABC, Generic[Ctx]):
    """One object, named after its owner, in each of some other namespaces.

    Subclass it, and use `ensure` as a normal step and `remove` as a finalize step. A namespace must
    consent, by naming the owner's namespace in its annotation `<group>/accept-from`. The operator
    needs get, create, update and delete on `resource`.
    """

    kind: str
    """One CamelCase word: the kind in `status.holds`, and the start of two reasons."""
    resource: Resource

    @abstractmethod
    def namespaces(self, ctx: Ctx) -> Iterable[str]:
        """Where the spec asks for one. The owner's own namespace is ignored."""

    @abstractmethod
    def content(self, ctx: Ctx) -> Body:
        """The manifest without its names, as for `ensure_child`."""

    def set_ready(self, ctx: Ctx, namespace: str, ready: bool) -> None:
        """Override this to say in the status which namespaces have theirs."""

    async def record(self, ctx: Ctx, namespaces: Collection[str]) -> None:
        """Override this and `recorded` to store the chosen namespaces out of tenants' reach.

        Otherwise `status.holds` is the only record. That costs a status write before a new
        namespace is used, and gives a sweep nothing to go by once the object has gone.
        """

    async def recorded(self, ctx: Ctx) -> Iterable[str]:
        return ()

    async def ensure(self, ctx: Ctx) -> Wait | None:
        """A step. It does what it can in every namespace, and only then reports a problem."""
        accepted, problems = await self._ask_consent(ctx)
        await self.record(ctx, await self.chosen(ctx))
        for namespace in sorted(accepted):
            try:
                problem: Blocked | Wait | None = await self._ensure_in(ctx, namespace)
            except Blocked as blocked:
                problem = blocked
            self.set_ready(ctx, namespace, problem is None)
            problems += [problem] if problem else []
        unwanted = await self.chosen(ctx) - accepted
        if ctx.adopting:
            await self.adopt(ctx, unwanted)
        # An adoption that cannot finish must leave all that the earlier object had.
        if not (problems and ctx.adopting):
            remaining = await self._delete_in(ctx, unwanted)
            if not ctx.late_calls_pending:
                await self.record(ctx, accepted | remaining.keys())
        for problem in problems:
            if isinstance(problem, Blocked):
                raise problem
        waits = [problem for problem in problems if isinstance(problem, Wait)]
        return min(waits, key=lambda wait: wait.seconds, default=None)

    async def prune(self, ctx: Ctx) -> None:
        """An optional step, which deletes what is no longer asked for or accepted.

        `ensure` does that too. Put this first, so that no other step's failure can delay it.
        """
        if not ctx.adopting:
            accepted, _ = await self._ask_consent(ctx)
            await self._delete_in(ctx, await self.chosen(ctx) - accepted)

    async def remove(self, ctx: Ctx) -> Wait | None:
        """A finalize step. It deletes ours, whatever the spec now says, and sees them go."""
        for body in (await self._delete_in(ctx, await self.chosen(ctx))).values():
            return children.still_terminating(self.resource, body)
        return None

    async def chosen(self, ctx: Ctx) -> set[str]:
        """Every namespace in which this object may have one, or is about to."""
        accepted, _ = await self._ask_consent(ctx)
        return accepted | await self._on_record(ctx)

    async def adopt(self, ctx: Ctx, namespaces: Iterable[str]) -> None:
        """Take over what an earlier object of this name has there, even if it is to be deleted."""
        for namespace in sorted(namespaces):
            body = await ctx.client.get(self.resource, ctx.owner.name, namespace)
            if body and _is_namesake(mark := mark_on(body, ctx.owner), ctx.owner):
                await ctx.claim(mark, self._describe(ctx.owner, namespace))
                await children.write(ctx.client, self.resource, body, with_mark(body, ctx.owner))

    async def holds_of(self, client: Client, owner: Owner, namespaces: Iterable[str]) -> list[Hold]:
        """For a sweep: what `owner` has in the namespaces that were recorded for it."""
        return [
            self._hold(owner, namespace)
            for namespace in sorted(namespaces)
            if await self._get_owned(client, owner, namespace)
        ]

    async def search(self, client: Client, owner: Owner) -> set[str]:
        """A last resort when the record is lost: consenting namespaces that seem to have one.

        It needs the right to list, and cannot tell an exact copy in such a namespace from ours.
        """
        labels = ",".join(f"{key}={value}" for key, value in _labels(owner).items())
        found = set()
        async for body in client.list(self.resource, labels=labels, metadata_only=True):
            name, namespace = body["metadata"]["name"], body["metadata"]["namespace"]
            if name == owner.name and _is_namesake(mark_on(body, owner), owner):
                there = await client.get(NAMESPACES, namespace, metadata_only=True)
                if there and _consents(there["metadata"].get("annotations", {}), owner):
                    found.add(namespace)
        return found

    async def _ask_consent(self, ctx: Ctx) -> tuple[set[str], list[Blocked | Wait]]:
        """The namespaces that are asked for and accept, and why each of the others does not."""
        accepted, home = set(), ctx.owner.namespace
        problems: list[Blocked | Wait] = []
        for namespace in sorted(set(self.namespaces(ctx)) - {home}):
            meta = await ctx.namespace(namespace)
            if meta is None or meta.deletion_timestamp:
                message = f'the namespace "{namespace}" does not exist, or is being deleted'
                problems.append(Wait(60, f"{self.kind}NamespaceMissing", message))
            elif _consents(meta.annotations, ctx.owner):
                accepted.add(namespace)
            else:
                message = f'the namespace "{namespace}" accepts no {self.kind} from "{home}"'
                advice = f"have {home} added to its annotation {group_of(ctx.owner)}/accept-from"
                problems.append(Blocked(f"{self.kind}NotAccepted", message, advice))
        return accepted, problems

    async def _on_record(self, ctx: Ctx) -> set[str]:
        holds = (hold for hold in ctx.object.status.holds if hold.kind == self.kind)
        return {*(hold.name.partition("/")[0] for hold in holds), *await self.recorded(ctx)}

    async def _ensure_in(self, ctx: Ctx, namespace: str) -> Wait | None:
        owner, hold = ctx.owner, self._hold(ctx.owner, namespace)
        current = await ctx.client.get(self.resource, owner.name, namespace)
        what = self._describe(owner, namespace)
        if current:
            ctx.removed(hold.kind, hold.name)  # It is listed again below if it is ours.
            if (mark := mark_on(current, owner)) is None:
                # It belongs to that namespace, so not even an import may take it.
                raise Blocked("Conflict", f"{what} {UNMARKED}", LEAVE_IT)
            await ctx.claim(mark, what)
        ctx.hold(hold)
        if namespace not in await self._on_record(ctx):
            return Wait(0, "Provisioning")  # The next pass finds the hold in the stored status.
        wanted = current or {"metadata": {"namespace": namespace, "name": owner.name}}
        wanted = overlay(with_mark(wanted, owner), {"metadata": {"labels": _labels(owner)}})
        wanted = overlay(wanted, self.content(ctx))
        if await children.write(ctx.client, self.resource, current, wanted) != current:
            ctx.repaired(what)
        return None

    async def _delete_in(self, ctx: Ctx, namespaces: Iterable[str]) -> dict[str, Body]:
        """Delete ours in these namespaces. Returns those that linger."""
        remaining, refusals = {}, []
        for namespace in sorted(namespaces):
            self.set_ready(ctx, namespace, False)
            found = body = await self._get_owned(ctx.client, ctx.owner, namespace)
            try:
                body = found and await children.delete(ctx.client, self.resource, found)
            except Blocked as refusal:
                refusals.append(refusal)
            hold = self._hold(ctx.owner, namespace)
            if body:
                remaining[namespace] = body
            # A creation that got no answer may still land there, so the namespace stays on record.
            if body or ctx.late_calls_pending:
                ctx.hold(hold)
            elif found or hold in ctx.object.status.holds:
                ctx.removed(hold.kind, hold.name)
        if refusals:
            raise refusals[0]
        return remaining

    async def _get_owned(self, client: Client, owner: Owner, namespace: str) -> Body | None:
        body = await client.get(self.resource, owner.name, namespace)
        return body if body and owner.owns(mark_on(body, owner)) else None

    def _describe(self, owner: Owner, namespace: str) -> str:
        return f"the {self.resource.kind} {namespace}/{owner.name}"

    def _hold(self, owner: Owner, namespace: str) -> Hold:
        command = f"kubectl delete {self.resource.name} {owner.name} --namespace {namespace}"
        return Hold(kind=self.kind, name=f"{namespace}/{owner.name}", command=command)


def accepts(consent: str, namespace: str) -> bool:
    """Whether the text of the annotation names `namespace`, or is `*`. There are no patterns."""
    words = re.split(r"""[\s,;"'\[\]]+""", re.sub("#.*", "", consent).lower())
    return namespace in words or "*" in words


def _consents(annotations: Mapping[str, str], owner: Owner) -> bool:
    return accepts(annotations.get(f"{group_of(owner)}/accept-from", ""), owner.namespace)


def _labels(owner: Owner) -> dict[str, str]:
    name = owner.name[:63].rstrip("-.")  # A label's value is shorter than a name may be.
    return {f"{group_of(owner)}/namespace": owner.namespace, f"{group_of(owner)}/name": name}


def _is_namesake(mark: Owner | None, owner: Owner) -> bool:
    fields = ("cluster", "kind", "namespace", "name")
    return all(getattr(mark, field, None) == getattr(owner, field) for field in fields)
