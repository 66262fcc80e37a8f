"""etcd, kube-apiserver and kube-controller-manager."""

import base64
import json
from pathlib import Path

from finalizer_tools.sandbox.component import Component
from finalizer_tools.sandbox.folder import HOST, Folder
from finalizer_tools.sandbox.processes import Command

# Not podgc or taint eviction: a Pod on a silent Node stays until someone deals with it.
CONTROLLERS = [
    "namespace",
    "garbagecollector",
    "serviceaccount",
    "clusterrole-aggregation",
    "pvc-protection",
    "pv-protection",
    "persistentvolume-binder",
    "nodelifecycle",
    "statefulset",
    "deployment",
    "replicaset",
    "job",
    "resourcequota",
]
# MutatingAdmissionPolicy is alpha or missing before these versions, and on by default after them.
POLICY_IS_BETA = ((1, 34), (1, 35))
BETA_POLICY_FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)


class Etcd(Component):
    """It has every Secret, so both of its ports want a certificate from the sandbox's folder."""

    name = "etcd"

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self.scheme = folder.read().get("etcd", "http")  # Release 0.1.0 recorded none.

    def command(self) -> Command:
        peer = f"{self.scheme}://{HOST}:{self.folder.port('etcd-peer')}"
        tls = [
            f"cert-file={self.pki / 'server.crt'}",
            f"key-file={self.pki / 'server.key'}",
            f"trusted-ca-file={self.folder.ca_file}",
            "client-cert-auth",
        ]
        reservation = self.folder.reservation
        return Command(
            [
                self.folder.kubernetes.etcd(),
                f"--data-dir={self.folder.data('etcd')}",
                f"--listen-client-urls={self.url}",
                f"--advertise-client-urls={self.url}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                *(f"--{port}{flag}" for port in ("", "peer-") for flag in tls),
                "--unsafe-no-fsync",
                "--logger=zap",
            ],
            # etcd lives as long as the sandbox, so it is the one to keep the ports reserved.
            inherit=[reservation.fileno()] if reservation else [],
        )


class ApiServer(Component):
    name = "apiserver"
    needs = ("etcd",)
    scheme = "https"

    def command(self) -> Command:
        tokens = self.pki / "tokens.csv"
        tokens.write_text(f"{self.folder.secret('admin')},admin,admin,system:masters\n")
        etcd = Etcd(self.folder)
        etcd_login = [
            f"--etcd-cafile={self.folder.ca_file}",
            f"--etcd-certfile={self.pki / 'server.crt'}",
            f"--etcd-keyfile={self.pki / 'server.key'}",
        ]
        return Command(
            [
                self.folder.kubernetes.server("kube-apiserver"),
                f"--etcd-servers={etcd.url}",
                *(etcd_login if etcd.scheme == "https" else ()),
                f"--bind-address={HOST}",
                f"--advertise-address={HOST}",
                f"--secure-port={self.port}",
                "--endpoint-reconciler-type=none",
                f"--tls-cert-file={self.pki / 'server.crt'}",
                f"--tls-private-key-file={self.pki / 'server.key'}",
                f"--token-auth-file={tokens}",
                f"--client-ca-file={self.folder.ca_file}",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={self.pki / 'tokens.key'}",
                f"--service-account-signing-key-file={self.pki / 'tokens.key'}",
                "--service-cluster-ip-range=10.96.0.0/16",
                # No Pod runs here, so none should have to wait for its ServiceAccount.
                "--disable-admission-plugins=ServiceAccount",
                # As on OpenShift: changing an object's owners takes the right to delete it.
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                *(BETA_POLICY_FLAGS if self.folder.kubernetes.version in POLICY_IS_BETA else ()),
                "--shutdown-watch-termination-grace-period=1s",
                "--profiling=false",
            ]
        )

    def is_ready(self) -> bool:
        return self.answers("/readyz")

    def write_kubeconfig(self, path: Path, token: str) -> None:
        authority = base64.b64encode(self.folder.ca_file.read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))


class ControllerManager(Component):
    name = "controller-manager"
    needs = ("apiserver",)
    scheme = "https"

    def command(self) -> Command:
        kubernetes = self.folder.kubernetes
        # The pinned etcd cannot serve the streamed lists that came with 1.30.
        plain_lists = ["--feature-gates=WatchListClient=false"]
        return Command(
            [
                kubernetes.server("kube-controller-manager"),
                f"--kubeconfig={self.folder.kubeconfig}",
                f"--bind-address={HOST}",
                f"--secure-port={self.port}",
                f"--tls-cert-file={self.pki / 'server.crt'}",
                f"--tls-private-key-file={self.pki / 'server.key'}",
                f"--controllers={','.join(CONTROLLERS)}",
                f"--flex-volume-plugin-dir={self.folder.data('volume-plugins')}",
                "--leader-elect=false",
                *(plain_lists if kubernetes.version >= (1, 30) else ()),
                "--kube-api-qps=1000",
                "--kube-api-burst=2000",
                "--node-monitor-period=1s",
                "--node-monitor-grace-period=4s",
                "--node-startup-grace-period=4s",
                "--pvclaimbinder-sync-period=2s",
                "--profiling=false",
            ]
        )

    def is_ready(self) -> bool:
        return self.answers("/healthz")
