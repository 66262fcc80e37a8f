"""Kinds that belong to someone else, such as Service. All that we write on them is a finalizer.

Such an object has no room for our spec and status, so they are kept in a companion: a ConfigMap in
the operator's namespace, where no tenant can edit them. The rest of the helper is given a view that
joins the two, and that looks like an object of a kind of our own.
"""

import inspect
from abc import abstractmethod
from typing import Any, ClassVar

from pydantic import model_validator

from finalizers.api.controller import Controller
from finalizers.api.models import Managed, ManagedSpec
from finalizers.api.shape import Shape, Source
from finalizers.kube.client import Body, Resource
from finalizers.steps import Blocked


class UnownedShape(Shape):
    has_crd = False
    how_to_unload = (
        "Edit these so that it no longer selects them, which removes their resources. "
        "To keep those, stop it and run its command `release-all`"
    )

    def check(self, controller: Controller[Any]) -> None:
        model, kind = controller.kind, controller.kind.resource
        if inspect.isabstract(model):
            raise ValueError(f"{model.__name__} must say which objects are its own: see select")
        if controller.finalizer.partition("/")[0] in ("", kind.group):
            raise ValueError(f"you do not own {kind.kind}, so name a finalizer in your own domain")
        if any(name.startswith("kopf.zalando.org/") for name in controller.earlier_finalizers):
            raise ValueError(f"kopf's finalizer on a {kind.kind} may be any kopf operator's")
        if controller.crd:
            raise ValueError(f"you do not own {kind.kind}, so you cannot install its CRD")
        if not controller.late_calls_harm_successors:
            raise ValueError(
                "an Unowned kind needs late_calls_harm_successors: an object that is selected "
                "again gets the same uid in its marks"
            )

    def served_as(self, resource: Resource, finalizer: str) -> Resource:
        """Many operators can serve Services, so the kind is put in the finalizer's domain."""
        api_version = f"{finalizer.partition('/')[0]}/{resource.version}"
        return Resource(api_version, resource.kind, resource.plural, resource.namespaced)

    def source(self, kind: Any) -> Source:
        from finalizers.shapes.views import UnownedSource  # The runtime is slow to import.

        return UnownedSource(kind)

    def api_uid(self, body: Body) -> str:
        return str(body.get("objectUid", ""))


class Unowned(Managed):
    """Subclass this for a kind that you do not own: set `resource`, narrow `spec`, write `select`.

    When an `Immutable` field of the selected spec changes, or the object is no longer selected, its
    resources are cleaned up as if it had been deleted.
    """

    shape: ClassVar[Shape] = UnownedShape()

    object_uid: str = ""
    """The real uid. `metadata.uid` changes whenever the object's resources are replaced."""

    @classmethod
    @abstractmethod
    def select(cls, body: Body) -> ManagedSpec | None:
        """The spec that this object asks for, or None if it is not this operator's. No I/O."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_if_unreadable(cls, view: Any) -> Any:
        if problem := view.get("problem"):
            raise Blocked("InvalidSpec", problem, "correct the object")
        return view
