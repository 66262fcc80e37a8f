"""The Wormhole and WormholePool kinds. Docstrings become the CRDs' descriptions."""

from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from finalizers import (
    Backend,
    BackendSpec,
    Immutable,
    Managed,
    ManagedSpec,
    ManagedStatus,
    Model,
    ObjectName,
    Resource,
    Rule,
    Settings,
)

GROUP = "wormhole.example.com"

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_ANY_CASE_LABEL = r"[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_LABEL_VALUE = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"({_LABEL}([.]{_LABEL})*/)?{_LABEL_VALUE}"
_PORT_NAME = r"([a-z0-9]+-)*[0-9]*[a-z][a-z0-9]*(-[a-z0-9]+)*"

_FEW = Field(max_length=32)
_KEYS = Rule(f"self.all(key, key.matches('^{_KEY}$'))", "keys must be label keys, such as app")

Label = Annotated[str, Field(pattern=f"^{_LABEL}$", max_length=63)]
Address = Annotated[str, AfterValidator(lambda text: str(ip_address(text)))]
LabelValue = Annotated[str, Field(pattern=f"^({_LABEL_VALUE})?$", max_length=63)]
PortNumber = Annotated[int, Field(ge=1, le=65535)]


def canonical(name: str) -> str:
    """DNS takes Shop, shop and shop. for one name, so we must too."""
    return name.strip().lower().removesuffix(".")


class Port(Model):
    port: PortNumber
    """The port on the address."""
    target_port: (
        PortNumber | Annotated[str, Field(pattern=f"^{_PORT_NAME}$", max_length=15)] | None
    ) = None
    """The Pods' port, by number or by name. Unset: the same as port."""
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"
    name: Label | None = None
    """Unset: the protocol and the port, as in tcp-80."""


class WormholeSpec(ManagedSpec):
    pool: Annotated[ObjectName, Immutable] = "default"
    """The WormholePool that gives the address and the zone."""
    hostname: Annotated[
        str,
        Field(max_length=64),
        Rule(
            f"self.matches('^{_ANY_CASE_LABEL}[.]?$')",
            "must be one DNS label, such as shop: the pool adds the zone",
        ),
        Immutable,
    ]
    """One DNS label. Letter case and a trailing dot make no difference."""
    # Only the API server requires these two to be filled: an orphan's spec has neither.
    selector: Annotated[
        dict[str, LabelValue],
        Field(max_length=32, json_schema_extra={"minProperties": 1}),
        _KEYS,
    ]
    """The labels of the Pods that receive the traffic."""
    ports: Annotated[
        list[Port],
        Field(
            max_length=32,
            json_schema_extra={
                "minItems": 1,
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["port", "protocol"],
            },
        ),
        Rule(
            "self.all(a, !has(a.name) || self.exists_one(b, has(b.name) && b.name == a.name))",
            "names must differ",
        ),
    ]
    """The ports to forward."""
    exits: list[Label] = Field(
        default=[], max_length=64, json_schema_extra={"x-kubernetes-list-type": "set"}
    )
    """Namespaces that get an alias of the Service. Each must consent, with an annotation."""


class WormholeStatus(ManagedStatus):
    address: str | None = None
    """The leased address."""
    fqdn: str | None = None
    """The DNS name, once it is published."""
    exits: list[str] = Field(default=[])
    """The namespaces in which an exit is open."""


class Wormhole(Managed):
    """A leased address and a DNS name for some Pods, and aliases for them in other namespaces."""

    resource = Resource(f"{GROUP}/v1alpha1", "Wormhole")
    columns = {"Address": ".status.address", "FQDN": ".status.fqdn"}  # noqa: RUF012
    rules = (
        Rule(
            "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",
            "metadata.name must suit a Service: a letter first, no dots, at most 63 characters",
        ),
    )

    spec: WormholeSpec
    status: WormholeStatus = WormholeStatus()


_UNSET = Field(default=None, exclude_if=lambda value: value is None)
"""This keeps a field out of the default for `attach`, where the CRD may not have a null."""


class Attach(Model):
    mode: Literal["ExternalIPs", "LoadBalancer"] = "ExternalIPs"
    """ExternalIPs puts the address in the Service's externalIPs, which some clusters forbid.
    LoadBalancer asks a load balancer for it. The other fields are for that mode."""
    annotation: str = Field(default="", pattern=f"^({_KEY})?$", max_length=317)
    """The annotation in which the load balancer looks for the address. Empty: it looks in the
    Service's loadBalancerIP."""
    load_balancer_class: Annotated[str, Field(pattern=f"^{_KEY}$", max_length=317)] | None = _UNSET
    """The Service's loadBalancerClass. Unset: the cluster's default load balancer."""
    annotations: (
        Annotated[dict[str, Annotated[str, Field(max_length=4096)]], _FEW, _KEYS] | None
    ) = _UNSET
    """More annotations for each Service."""
    labels: Annotated[dict[str, LabelValue], _FEW, _KEYS] | None = _UNSET
    """Labels for each Service, by which a load balancer may select it."""
    wait_for_address: bool | None = _UNSET
    """Unless this is false, a Wormhole is published and Ready only once the load balancer reports
    its address. One that reports another address is an error in any case."""


Range = Annotated[
    str,
    Field(max_length=49),
    Rule(
        # Not `==`, whose cost Kubernetes 1.31 overestimates so much that it refuses the CRD.
        "isCIDR(self) && cidr(self) in [cidr(self).masked()]",
        "must be a CIDR with no host bits set, such as 192.0.2.0/24 or 2001:db8::/64",
    ),
    Rule(
        "!isCIDR(self) || cidr(self).ip().isGlobalUnicast()",
        "must not be loopback, link-local, multicast or unspecified: no Service can have those",
    ),
]


class WormholePoolSpec(BackendSpec):
    ranges: list[Range] = Field(min_length=1, max_length=64)
    """The addresses to lease, used in this order. Removing a range takes no address away."""
    zone: Annotated[
        str,
        Field(pattern=rf"^{_ANY_CASE_LABEL}(\.{_ANY_CASE_LABEL})*\.?$", max_length=182),
        Immutable,
    ]
    """The DNS zone in which names are published."""
    server: Annotated[
        str,
        Field(max_length=254),
        Rule(
            f"isIP(self) || self.matches('^{_ANY_CASE_LABEL}([.]{_ANY_CASE_LABEL})*[.]?$')",
            "must be a host name or an address, with no port",
        ),
        Immutable,
    ]
    """The zone's primary server."""
    port: Annotated[PortNumber, Immutable] = 53
    """The server's TCP port."""
    ttl: int = Field(default=60, ge=1, le=86400)
    """Seconds for which resolvers may keep a record, and so for which a deletion waits."""
    secret_name: ObjectName
    """The TSIG key, in the operator's namespace: a Secret with name, algorithm and secret."""
    attach: Annotated[
        Attach,
        Rule(
            "self.mode == 'LoadBalancer' || (self.annotation == '' && !has(self.loadBalancerClass)"
            " && !has(self.annotations) && !has(self.labels) && !has(self.waitForAddress))",
            "the other fields have no use without the mode LoadBalancer",
        ),
        Rule(
            "self.mode != 'LoadBalancer' || self.annotation != ''"
            " || !has(self.waitForAddress) || self.waitForAddress",
            "waitForAddress: false needs an annotation: many load balancers ignore loadBalancerIP",
        ),
        Rule("self == oldSelf", "is immutable: changing it would cut off every address in use"),
    ] = Attach()
    """How an address is given to a Service."""


class WormholePool(Backend):
    """Addresses to lease, and the DNS zone in which to name them."""

    resource = Resource(f"{GROUP}/v1alpha1", "WormholePool", namespaced=False)
    columns = {"Zone": ".spec.zone", "Server": ".spec.server"}  # noqa: RUF012

    spec: WormholePoolSpec


class WormholeSettings(Settings):
    cluster_domain: Annotated[
        str, Field(pattern=rf"^{_LABEL}(\.{_LABEL})*$"), BeforeValidator(canonical)
    ] = "cluster.local"
    """The suffix under which the cluster's DNS serves Services. Exits point there."""
