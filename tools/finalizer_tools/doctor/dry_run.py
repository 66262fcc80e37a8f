"""Tries advice before it is given."""

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session
from finalizers.kube.client import Body


async def would_accept(session: Session, item: Item, merge_patch: Body) -> bool:
    try:
        await session.client.request(
            "PATCH",
            item.resource.path_of(item.body),
            merge_patch,
            params={"dryRun": "All"},
            content_type="application/merge-patch+json",
        )
    except REQUEST_ERRORS:
        return False
    return True
