"""A cluster that the charts were installed on, in which a tenant writes the tenants' objects."""

import re

from finalizer_tools.testing import Cluster, eventually

TENANT = "e2e-tenant"
_TENANTS_OBJECT = re.compile(r"/apis/\w+\.example\.com/\w+/namespaces/")
_RBAC = "rbac.authorization.k8s.io"


class ClusterWithTenants(Cluster):
    """Writes a Backup, Database or Wormhole as `TENANT`, and does all else as the administrator.

    The tenant has only the role `edit`, and only in the namespaces that are made through this.
    """

    def __init__(self, kubeconfig, context):
        super().__init__(kubeconfig, context)
        self.tenant = Cluster(kubeconfig, context, as_user=TENANT)
        as_administrator = self.request

        def request(method, path, *more):
            is_tenants = method != "GET" and _TENANTS_OBJECT.match(path)
            return (self.tenant.request if is_tenants else as_administrator)(method, path, *more)

        self.request = request

    def new_namespace(self, *args, **metadata):
        name = super().new_namespace(*args, **metadata)
        self._let_tenant_edit(name)
        return name

    def ensure_namespace(self, name):
        super().ensure_namespace(name)
        self._let_tenant_edit(name)

    def _let_tenant_edit(self, namespace):
        self.apply(
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": "RoleBinding",
                "metadata": {"name": TENANT, "namespace": namespace},
                "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "edit"},
                "subjects": [{"kind": "User", "name": TENANT}],
            }
        )
        eventually(lambda: may(self.tenant, "create", "secrets", namespace))


def may(cluster, verb, resource, namespace):
    """What RBAC says for that client's user. The resource is written as for kubectl."""
    name, _, subresource = resource.partition("/")
    plural, _, group = name.partition(".")
    what = {"verb": verb, "group": group, "resource": plural, "subresource": subresource}
    review = {"spec": {"resourceAttributes": what | {"namespace": namespace}}}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    return cluster.request("POST", path, review)["status"]["allowed"]
