"""An object as its operator sees it. For an unowned kind, its spec and status are elsewhere."""

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.leases import operator_namespace
from finalizer_tools.doctor.operators import Operator
from finalizer_tools.doctor.session import Session
from finalizer_tools.errors import Failure
from finalizers.kube.client import CONFIGMAPS, Name
from finalizers.shapes.companion import COMPANION, annotated_fields, companion_name


async def view_of(session: Session, operator: Operator, item: Item) -> Item:
    """Raises `Failure`, or what a request raises, if the companion cannot be read."""
    if operator.crd:
        return item
    name = companion_name(operator.kind, Name(item.namespace, item.name))
    namespace = await operator_namespace(session, operator.kind)
    configmap = await session.get(CONFIGMAPS, name, namespace)
    try:
        companion = COMPANION.parse(configmap.body).value if configmap else None
    except ValueError:
        raise Failure(f"this release cannot read {configmap}") from None
    if companion is None or companion.object_uid != item.uid:
        # The operator stores a companion before it runs any step.
        return Item(
            item.resource, {"metadata": item.meta, "spec": {}, "status": {"admitted": False}}
        )
    # The operator may be down, and may not have seen the deletion or the newest policy.
    view = companion.view(item.meta)
    view["spec"] = companion.spec | annotated_fields(item.annotations, operator.domain)[0]
    if item.due:
        view["metadata"]["deletionTimestamp"] = item.meta["deletionTimestamp"]
    return Item(item.resource, view)
