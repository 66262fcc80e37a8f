"""All that stands around the operator during a run: the sandbox, the proxy and the relay."""

import asyncio
import json
import re
import socket
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from finalizer_tools.check import environment, proxy
from finalizer_tools.check.habits import History
from finalizer_tools.check.listing import Listing
from finalizer_tools.check.manifests import Object
from finalizer_tools.check.operator import Operator
from finalizer_tools.check.outcomes import CannotCheck
from finalizer_tools.check.plan import Plan, backend_variables
from finalizer_tools.check.relay import Relay
from finalizer_tools.check.traffic import Traffic
from finalizer_tools.sandbox.api import Api, ClusterError
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.folder import HOST
from finalizers.kube.client import Resource

T = TypeVar("T")
SHORTEST_START_TIMEOUT = 60
FIRST_STATUS_TIMEOUT = 15


class Harness:
    """Use `Harness.around`."""

    resource: Resource
    """Where the sample's kind is served."""
    crd: Object | None
    """None for a built-in kind."""

    def __init__(self, plan: Plan, sandbox: Sandbox, history: History, stack: ExitStack) -> None:
        self.plan, self.sandbox, self.cluster = plan, sandbox, sandbox.cluster
        self.traffic, self.history = Traffic(history.names), history
        self.on_overdue: Callable[[], None] = lambda: None
        """Called while a trial waits for longer than the operator usually takes."""
        self._loop = stack.enter_context(_event_loop_in_a_thread())
        servers = AsyncExitStack()
        stack.callback(lambda: self.call(servers.aclose()))

        self.relay: Relay | None = None
        self.variables: dict[str, str] = {}
        self.listing_env = environment.pointed_at(sandbox.kubeconfig, sandbox)
        if plan.backend:
            self.relay = Relay(plan.backend, self.traffic)
            port = self.call(servers.enter_async_context(self.relay.serve()))
            self.variables = backend_variables(HOST, port)
            self.listing_env |= backend_variables(*plan.backend)  # It must work during an outage.
        self.listing = Listing(plan.exists, self.listing_env)

        port = self.call(servers.enter_async_context(proxy.serve(sandbox, self.traffic)))
        self._proxy_url = f"https://{HOST}:{port}"
        self._kubeconfig = sandbox.directory / "pki/checked-operator.kubeconfig"
        env = environment.pointed_at(self._kubeconfig, sandbox) | self.variables
        env["CHECK_CERT_DIR"] = str(environment.webhook_certificate(sandbox))
        self.operator = self.traffic.operator = Operator(sandbox, plan.command, env)
        stack.callback(self.operator.kill)

        self.applied = [each for file in plan.apply for each in file.objects(self.variables)]

    @classmethod
    @contextmanager
    def around(cls, plan: Plan, sandbox: Sandbox, history: History) -> Iterator["Harness"]:
        """Apply the user's files and start the operator. It is killed when the block ends."""
        with ExitStack() as stack:
            harness = cls(plan, sandbox, history, stack)
            harness._prepare()
            yield harness

    @property
    def applied_for_the_operator(self) -> list[Object]:
        """The objects from --apply that are of the sample's API group."""
        return [it for it in self.applied if it["apiVersion"].startswith(f"{self.resource.group}/")]

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run it where the proxy and the relay run."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def apply(self, body: Object) -> Object:
        if namespace := body["metadata"].get("namespace"):
            self.cluster.ensure_namespace(namespace)
        return self.cluster.apply(body)

    def start_operator(self) -> None:
        """Start it unless it runs, and wait until it reads the sample's kind."""
        if not self.operator.started:
            self.operator.start()
        group = re.escape(self.resource.group)
        kind = re.compile(rf"/(api|apis/{group})/(.+/)?{self.resource.plural}(/|$)")
        self._wait_for_operator(
            lambda: any(map(kind.match, self.operator.paths_read.copy())),
            f"did not list or watch {self.resource.plural} in the cluster that KUBECONFIG names",
        )

    def restore_crd(self) -> None:
        """Install it again if a trial has deleted it."""
        if not self.crd:
            return
        now = self.cluster.read(self.crd)
        if now and "deletionTimestamp" not in now["metadata"]:
            return
        self.cluster.wait_gone(self.crd)
        kept = ("name", "labels", "annotations")
        metadata = {key: value for key, value in self.crd["metadata"].items() if key in kept}
        self.cluster.install_crd(self.crd | {"metadata": metadata, "status": {}})

    def _prepare(self) -> None:
        for body in sorted(self.applied, key=lambda it: it["kind"] != "CustomResourceDefinition"):
            try:
                if body["kind"] == "CustomResourceDefinition":
                    self.cluster.install_crd(body)
                else:
                    self.apply(body)
            except (ClusterError, AssertionError) as error:
                name = f"{body['kind']} {body['metadata']['name']}"
                raise CannotCheck(f"cannot apply {name}: {error}") from None
        self._write_kubeconfig()
        self.operator.start()
        self.resource = self._find_kind()
        self.crd = self.cluster.get(
            "CustomResourceDefinition", f"{self.resource.plural}.{self.resource.group}"
        )
        # The garbage collector looks for new kinds only every 30 s, and when it starts.
        self.sandbox.kill("controller-manager")
        self.sandbox.start("controller-manager", wait=False)
        self.start_operator()
        self.sandbox.ensure("controller-manager")
        self._let_it_take_in_what_was_applied()

    def _write_kubeconfig(self) -> None:
        config = json.loads(self.sandbox.kubeconfig.read_bytes())
        config["clusters"][0]["cluster"]["server"] = self._proxy_url
        if self.plan.service_account:
            namespace, name = self.plan.service_account
            path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
            try:
                issued = self.cluster.request("POST", path, {"spec": {"expirationSeconds": 86400}})
            except ClusterError as error:
                account = f"--service-account {namespace}/{name}"
                raise CannotCheck(f"{account}: {error}; pass it with --apply") from None
            config["users"][0]["user"]["token"] = issued["status"]["token"]
            config["contexts"][0]["context"]["namespace"] = namespace
        self._kubeconfig.touch(mode=0o600)
        self._kubeconfig.write_text(json.dumps(config))

    def _let_it_take_in_what_was_applied(self) -> None:
        """An operator may try a backend with writes of its own, which are part of no trial.

        A status shows that it has finished. Not every operator writes one, so this may time out.
        """
        with suppress(AssertionError):
            for body in self.applied_for_the_operator:
                self.cluster.wait(body, lambda now: now["status"], FIRST_STATUS_TIMEOUT)

    def _find_kind(self) -> Resource:
        """Some operators install their own CRD, so it is missing only if it still is later on."""
        sample = self.plan.sample.objects(self.variables)[0]
        api = Api(self.sandbox.kubeconfig, None)
        with suppress(ClusterError):
            return api.resource(sample["kind"], sample["apiVersion"])
        self._wait_for_operator(lambda: self.operator.paths_read, "did not use KUBECONFIG")
        try:
            return api.resource(sample["kind"], sample["apiVersion"])
        except ClusterError as error:
            raise CannotCheck(f"{error}; pass its CRD with --apply") from None

    def _wait_for_operator(self, condition: Callable[[], object], otherwise: str) -> None:
        timeout = max(self.plan.timeout, SHORTEST_START_TIMEOUT)
        deadline = time.monotonic() + timeout
        while not condition():
            if self.traffic.error:
                raise self.traffic.error
            if (status := self.operator.exit_status()) is not None:
                raise self.operator.failure(f"exited with status {status}")
            if time.monotonic() > deadline:
                raise self.operator.failure(f"{otherwise} within {timeout:g} s")
            time.sleep(0.02)


def require_reachable(backend: tuple[str, int]) -> None:
    try:
        socket.create_connection(backend, timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise CannotCheck(
            f"cannot connect to --backend {backend[0]}:{backend[1]}: {error}"
        ) from None


@contextmanager
def _event_loop_in_a_thread() -> Iterator[asyncio.AbstractEventLoop]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
