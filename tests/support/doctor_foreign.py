"""Stand-ins for other projects' kinds, controllers and webhooks, and a user who follows advice."""

import base64
import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from finalizer_tools.testing import eventually
from support.doctor import target, unique, walk

ADMISSION = "admissionregistration.k8s.io/v1"
RBAC = "rbac.authorization.k8s.io"
CHANGING = tuple(f"kubectl {verb} " for verb in ("create", "delete", "patch", "scale"))
OVERTAKEN = re.compile(
    r"error: (there is no \w+ '|.* (has gone|changed) meanwhile"
    r"|.* has no finalizer 'kubernetes\.io/)"
)
"""Kubernetes' own controllers finished or changed the object after `why` had looked at it."""


class WebhookServer:
    """An admission webhook on loopback. It denies with `denial`, or else applies `patch`."""

    def __init__(self, sandbox):
        self.denial, self.patch = "", []
        webhook, pki = self, sandbox.directory / "pki"

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                response = webhook._response() | {"uid": review.pop("request")["uid"]}
                answer = json.dumps(review | {"response": response}).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

            def log_message(self, *_): ...

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pki / "server.crt", pki / "server.key")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        self.client_config = {
            "url": f"https://127.0.0.1:{self._server.server_port}",
            "caBundle": base64.b64encode((pki / "ca.crt").read_bytes()).decode(),
        }

    def _response(self):
        if self.denial:
            return {"allowed": False, "status": {"message": self.denial}}
        patch = base64.b64encode(json.dumps(self.patch).encode()).decode()
        return {"allowed": True, "patchType": "JSONPatch", "patch": patch}

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Foreign:
    """Builds what another project would have in the cluster. None of its code runs."""

    def __init__(self, scratch):
        self.scratch, self.cluster = scratch, scratch.cluster
        self.namespace = scratch.namespace
        self._crds = {}

    def crd(self, kind, scoped=True):
        """A CRD with no schema, for `Kind.group`."""
        if kind not in self._crds:
            name, _, group = kind.partition(".")
            plural = name.lower() + ("es" if name.endswith("s") else "s")
            schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            version = {"name": "v1", "served": True, "storage": True}
            approval = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
            self._crds[kind] = self.scratch.install(
                {
                    "apiVersion": "apiextensions.k8s.io/v1",
                    "kind": "CustomResourceDefinition",
                    "metadata": {"name": f"{plural}.{group}", "annotations": approval},
                    "spec": {
                        "group": group,
                        "scope": "Namespaced" if scoped else "Cluster",
                        "names": {"kind": name, "plural": plural},
                        "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
                    },
                }
            )
        return self._crds[kind]

    def make(self, kind, name, *finalizers, scoped=True, meta=None, **fields):
        """An object of `Kind.group`. It is applied, as a create is slow while its CRD is new."""
        spec = self.crd(kind, scoped)["spec"]
        place = {"namespace": self.namespace} if scoped else {}
        metadata = {"name": name, "finalizers": list(finalizers)} | place | (meta or {})
        header = {"apiVersion": f"{spec['group']}/v1", "kind": spec["names"]["kind"]}
        self.scratch.made.append(self.cluster.apply(header | {"metadata": metadata} | fields))
        return self.scratch.made[-1]

    def controller(self, name, *, namespace=None, image=None, replicas=1, may_write=True):
        """A Deployment whose Pods count as ready. By default it has a namespace of its own.

        `may_write` is True for every kind, or else one `plural.group`, where the plural may be `*`.
        """
        namespace = namespace or self.cluster.new_namespace()
        labels = {"app": name}
        pod = {"containers": [{"name": "main", "image": f"example.invalid/{image or name}:1"}]}
        template = {"metadata": {"labels": labels}, "spec": pod | {"serviceAccountName": name}}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        made = self.scratch.make("apps/v1", "Deployment", name, {"namespace": namespace}, spec=spec)
        role = "cluster-admin"
        if isinstance(may_write, str):
            role, (plural, _, group) = unique(name), may_write.partition(".")
            rules = [{"apiGroups": [group], "resources": [plural], "verbs": ["get", "patch"]}]
            self.scratch.make(f"{RBAC}/v1", "ClusterRole", role, scoped=False, rules=rules)
        if may_write:
            self.scratch.make(
                f"{RBAC}/v1",
                "ClusterRoleBinding",
                f"{namespace}-{name}",
                scoped=False,
                roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
                subjects=[{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
            )
        if replicas:
            ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            [running] = eventually(lambda: self.cluster.list("Pod", namespace, labels))
            self.cluster.patch(running, {"status": ready}, "status")
            self.cluster.wait(made, lambda now: now["status"]["readyReplicas"])
        return made

    def webhook(self, name, resource, client_config, *, kind="Validating", operation="UPDATE"):
        """The configuration of one webhook, on `plural.group` in this namespace."""
        hook = {
            "name": name,
            "clientConfig": client_config,
            "rules": [rule(resource, operation)],
            "namespaceSelector": self.selector(),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = f"{kind}WebhookConfiguration"
        return self.scratch.make(ADMISSION, kind, scoped=False, webhooks=[hook])

    def policy(self, resource, expression, policy=None, binding=None):
        """A ValidatingAdmissionPolicy on updates in this namespace, and its binding."""
        kind, name = "ValidatingAdmissionPolicy", unique("policy")
        spec = {"matchConstraints": {"resourceRules": [rule(resource, "UPDATE")]}}
        spec |= {"validations": [{"expression": expression}]} | (policy or {})
        made = self.scratch.make(ADMISSION, kind, name, scoped=False, spec=spec)
        spec = {"policyName": name, "validationActions": ["Deny"]} | (binding or {})
        spec["matchResources"] = {"namespaceSelector": self.selector()}
        return made, self.scratch.make(ADMISSION, f"{kind}Binding", scoped=False, spec=spec)

    def lose_conversion_webhook(self, crd, service):
        """Make v2 the stored version, converted by a Service that does not exist."""
        [old] = crd["spec"]["versions"]
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": missing(service)}
        spec = {"versions": [old | {"storage": False}, old | {"name": "v2"}]}
        spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        self.cluster.patch(crd, {"spec": spec})

    def selector(self):
        return {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}

    def wait_refused(self, obj):
        """Wait until admission has taken up a new rule, and refuses to remove the finalizers."""
        patch = "--type=merge", "-p", '{"metadata":{"finalizers":null}}', "--dry-run=server"
        attempt = lambda: self.cluster.kubectl("patch", *target(obj), *patch, check=False)  # noqa: E731
        eventually(lambda: attempt().returncode)

    def delete_namespace(self):
        """Delete it, and wait until the namespace controller has made its first pass."""
        namespace = self.scratch.terminate(self.scratch.whole_namespace())
        return self.cluster.wait(namespace, lambda now: now["status"]["conditions"])

    def follow(self, obj):
        """Do as `why` says until the object has gone. Returns all that the user was shown.

        Each time it takes the first command that changes something. No `release` that `why`
        offers may be refused, whether or not it is the one taken.
        """
        shown, taken = [], set()

        def step():
            if self.cluster.read(obj) is None:
                return True
            run = self.scratch.run("why", *target(obj), "-o", "json")
            if run.status:  # It may have gone since we looked.
                return False
            shown.append(json.dumps(run.json, ensure_ascii=False))
            steps = [each for node in walk(run.json) for each in node["next"]]
            offered = [each["command"] for each in steps if each["purpose"] != "to undo"]
            # Kubernetes finalizes an empty namespace by itself, and the tests want to see that.
            offered = [line for line in offered if not line.endswith("--finalizer kubernetes")]
            releases = [line for line in offered if line.startswith("finalizers release")]
            for line in releases:
                error = self.scratch.type(line, answer="n\n").err
                if OVERTAKEN.search(error):
                    return False
                if "not confirmed" not in error:
                    raise DeadEnd(f"{line}\n{error}")
            changing = [line for line in offered if line.startswith(CHANGING) or line in releases]
            for line in [line for line in changing if line not in taken][:1]:
                done = self.scratch.type(line, answer="y\n")
                if OVERTAKEN.search(done.err):
                    return False
                if done.status:
                    raise DeadEnd(f"{line}\n{done.err}")
                taken.add(line)
                shown.extend([line, done.err, done.out])
            return False

        try:
            eventually(step)
        except AssertionError as error:
            raise DeadEnd(f"it is still there, and `why` says: {shown[-1:]}") from error
        return "\n".join(shown)


class DeadEnd(Exception):
    """The advice could not be followed, or did not finish the deletion."""


def rule(resource, operation):
    plural, _, group = resource.partition(".")
    scope = {"apiGroups": [group], "apiVersions": ["*"], "resources": [plural]}
    return scope | {"operations": [operation]}


def missing(service, namespace="default"):
    """A webhook's clientConfig for a Service that does not exist."""
    return {"service": {"namespace": namespace, "name": service}}


def mentions(text, *phrases):
    absent = [phrase for phrase in phrases if phrase not in text]
    assert not absent, f"{absent} not in: {text}"
    return True
