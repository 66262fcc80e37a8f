"""The sandbox: starts components in order, and breaks them on request."""

import os
import re
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox import environment, operators, pki, programs
from finalizer_tools.sandbox.api import ClusterError
from finalizer_tools.sandbox.cluster import Cluster
from finalizer_tools.sandbox.component import Backend, Component, bring_up
from finalizer_tools.sandbox.control_plane import ApiServer, ControllerManager, Etcd
from finalizer_tools.sandbox.dns import Bind, Dns
from finalizer_tools.sandbox.folder import NAMESPACE, Folder
from finalizer_tools.sandbox.kubernetes import Kubernetes
from finalizer_tools.sandbox.operators import EXAMPLES, Operator
from finalizer_tools.sandbox.postgres import Postgres
from finalizer_tools.sandbox.processes import Process
from finalizer_tools.sandbox.s3 import S3, Minio, Moto
from finalizer_tools.sandbox.teardown import Guard, tear_down

if TYPE_CHECKING:
    import psycopg

SERVERS = {
    server.name: server
    for server in (Etcd, ApiServer, ControllerManager, Moto, S3, Minio, Postgres, Dns, Bind)
}


class Sandbox:
    """The sandbox that is in a folder. `Sandbox.create` makes a new one."""

    namespace = NAMESPACE

    def __init__(self, directory: Path) -> None:
        self.folder = Folder(directory)
        if not self.folder.is_sandbox():
            raise Failure(f"there is no sandbox in {directory}; `finalizers sandbox up` starts one")
        self.directory = self.folder.path
        self.kubeconfig = self.folder.kubeconfig
        self.faulted: set[str] = set()

    @classmethod
    @contextmanager
    def create(
        cls,
        directory: Path,
        *names: str,
        dns: str = "dns",
        keep: bool = False,
        kubernetes: str | None = None,
    ) -> Iterator["Sandbox"]:
        """Start the control plane and the named components, in a new or empty folder.

        All is removed when the block ends or this process dies. With `keep`, a block that ends
        well leaves the sandbox running. `kubernetes` is a version such as "1.31" or a folder of
        its programs, by default $FINALIZERS_KUBERNETES, or else the newest pinned version.
        """
        folder = Folder(directory)
        folder.create(dns, Kubernetes.choose(kubernetes).source)
        guard = Guard(folder)
        kept = False
        try:
            sandbox = cls(directory)
            sandbox.folder = folder
            pki.create(folder.path / "pki")
            ApiServer(folder).write_kubeconfig(folder.kubeconfig, folder.secret("admin"))
            sandbox.ensure("etcd")  # so that the API server, the slowest, is the next to start
            sandbox.ensure(*names, "controller-manager")
            sandbox.cluster.ensure_namespace(NAMESPACE)
            yield sandbox
            kept = keep
        except ClusterError as error:
            raise Failure(f"the API server refused a request: {error}") from error
        finally:
            if not kept and folder.is_sandbox():
                tear_down(folder)
            guard.dismiss()
            if folder.reservation:
                folder.reservation.close()

    @cached_property
    def cluster(self) -> Cluster:
        cluster = Cluster(self.kubeconfig)
        cluster.kubectl_env = environment.for_child(self.directory / "home")
        cluster.kubectl_env["PATH"] = self._path()
        return cluster

    @property
    def ca_bundle(self) -> str:
        return self.folder.ca_file.read_text()

    @property
    def env(self) -> dict[str, str]:
        """The variables that point kubectl, psql, boto3 and the rest at this sandbox."""
        self.link("kubectl")
        name_server = SERVERS[self.folder.read()["dns"]](self.folder)
        assert isinstance(name_server, Dns | Bind)
        return {
            "FINALIZERS_SANDBOX": str(self.directory),
            "FINALIZERS_NAMESPACE": NAMESPACE,
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "home/.kube/cache"),
            "PATH": self._path(),
            **S3(self.folder).env(),
            **Postgres(self.folder).env(),
            **name_server.env(),
        }

    def link(self, *names: str) -> None:
        """Put these programs on the PATH that `env` gives."""
        for program in map(programs.find, names):
            link = self.directory / "bin" / program.name
            if program.exists() and not link.is_symlink():
                link.symlink_to(program)

    def _path(self) -> str:
        # Our own commands stay where they are: a shell remembers their place after `down`.
        entries = [str(self.directory / "bin"), *os.get_exec_path(), sysconfig.get_path("scripts")]
        return os.pathsep.join(dict.fromkeys(entries))

    def component(self, name: str) -> Component:
        state = self.folder.read()
        name = state["dns"] if name == "dns" else name
        if name in SERVERS:
            return SERVERS[name](self.folder)
        if name in state["operators"]:
            return Operator(self.folder, name, **state["operators"][name])
        if name in EXAMPLES:
            return Operator(self.folder, name, EXAMPLES[name].target)
        names = ", ".join(sorted({*SERVERS, *EXAMPLES, *state["operators"]}))
        raise Failure(f"the sandbox has no component {name!r}; it has {names}")

    def port(self, name: str) -> int:
        return self.component(name).port

    def url(self, name: str) -> str:
        return self.component(name).url

    def logs(self, name: str) -> str:
        return self.component(name).process.logs()

    def state(self, name: str) -> str:
        """One of running, paused and stopped."""
        return self.component(name).process.state()

    def connect(self, **options: Any) -> "psycopg.Connection[Any]":
        """A new connection to PostgreSQL: the superuser's, unless the options say otherwise."""
        return Postgres(self.folder).connect(**options)

    def backend(self, name: str) -> tuple[dict[str, Any], dict[str, str]]:
        """The spec and the Secret's content that a backend object for this server would hold."""
        if not isinstance(component := self.component(name), Backend):
            raise Failure(f"{name} is not a backend")
        return component.describe()

    def ensure(self, *names: str) -> None:
        """Start whichever of these is not running, with what it needs, and wait until ready."""
        examples = [name for name in names if name in EXAMPLES]
        others = [name for name in names if name not in EXAMPLES]
        backends = [EXAMPLES[name].backend for name in examples]
        if examples:
            early = [name for name in others if name != "controller-manager"]
            self._start(["apiserver", *backends, *early])
            self.install(*examples)
        self._start(names)

    def install(self, *examples: str) -> None:
        """Give example operators their CRDs, their rights and a backend object named `default`."""
        known = self.folder.read()["operators"]
        new = [name for name in examples if name not in known]
        self._register([Operator(self.folder, name, EXAMPLES[name].target) for name in new])
        for _, backend, kind in (EXAMPLES[name] for name in examples):
            if not self.cluster.get(kind, "default"):
                self.cluster.add_backend(kind, *self.backend(backend), name="default")

    def wait_for_backend(self, kind: str) -> None:
        """Wait until an operator has found its `default` backend Ready."""
        try:
            self.cluster.wait_ready({"kind": kind, "metadata": {"name": "default"}})
        except AssertionError as error:
            raise Failure(str(error)) from None

    def add_operator(
        self,
        target: str,
        name: str | None = None,
        env: Mapping[str, str] | None = None,
        namespace: str | None = None,
        start: bool = True,
    ) -> str:
        """Install the controller that `module:attribute` names, and run it in its own process."""
        name = name or str(operators.load(target)[0].name)
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
            raise Failure(f"{name!r} is not a valid name: use up to 63 of a-z, 0-9 and '-'")
        if name in SERVERS or name in self.folder.read()["operators"]:
            raise Failure(f"the sandbox already has a {name}; remove it, or choose another name")
        settings = {key: str(value) for key, value in (env or {}).items()}
        self._register([Operator(self.folder, name, target, namespace or NAMESPACE, settings)])
        if start:
            self.start(name)
        return name

    def remove(self, name: str) -> None:
        """Stop an operator and take away its rights. Its CRDs and objects stay."""
        if not isinstance(operator := self.component(name), Operator):
            raise Failure(f"{name} is not an operator")
        operator.process.stop()
        operator.process.record.unlink(missing_ok=True)
        operator.process.log.unlink(missing_ok=True)
        for body in operator.rbac():
            self.cluster.delete(body)
        self.faulted.discard(name)
        with self.folder.edit() as state:
            state["operators"].pop(name, None)
            state["ports"].pop(name)

    def start(self, name: str, wait: bool = True) -> None:
        """Start one component again, with the data and the port that it had."""
        component = self.component(name)
        if name in EXAMPLES and name not in self.folder.read()["operators"]:
            self.ensure(name)
        elif wait:
            self._start([name])
        elif not component.process.find():
            component.process.start(component.command())
        self.faulted.discard(name)

    def kill(self, name: str) -> None:
        self._fault(name).kill()

    def stop(self, name: str) -> int | None:
        """Ask it to end and wait for that. Returns its exit status, if this process started it."""
        process = self._fault(name)
        process.stop()
        return process.exit_status()

    def pause(self, name: str) -> None:
        if not self._fault(name).pause():
            raise Failure(f"{name} is not running")

    def resume(self, name: str) -> None:
        process = self.component(name).process
        if not process.find():
            raise Failure(f"{name} is not running; start it instead")
        process.resume()
        self.faulted.discard(name)

    def _fault(self, name: str) -> Process:
        process = self.component(name).process
        if process.record.exists():
            self.faulted.add(name)
        return process

    def _register(self, new: list[Operator]) -> None:
        changed = [self.cluster.install_crd(crd) for operator in new for crd in operator.crds()]
        for operator in new:
            operator.authorise(self.cluster)
            with self.folder.edit() as state:
                state["operators"][operator.name] = operator.arguments
        manager = self.component("controller-manager")
        if any(changed) and manager.process.find():
            # The garbage collector looks for new kinds only every 30 s, and when it starts. When it
            # moves to a new version of a kind, it can miss a deletion for good.
            manager.process.kill()
            manager.process.start(manager.command())

    def _start(self, names: Iterable[str]) -> None:
        wanted = list(names)
        for name in wanted:
            wanted += self.component(name).needs
        bring_up(map(self.component, wanted))
