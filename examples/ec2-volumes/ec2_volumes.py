"""EC2 volumes and their snapshots: two kinds in one process, on one kind of backend."""

import shlex
from collections.abc import Mapping
from typing import Annotated, Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

import finalizers as f

TAG = "finalizers-owner"


class RegionSpec(f.BackendSpec):
    region: Annotated[f.ObjectName, f.Immutable]
    endpoint: Annotated[str, f.Immutable]
    settling_time: f.Duration = "5m"
    """How long a new resource may take to show in EC2's listings."""


class Region(f.Backend):
    resource = f.Resource("ec2.example.com/v1", "Region", namespaced=False)
    spec: RegionSpec


class VolumeSpec(f.ManagedSpec):
    region: Annotated[f.ObjectName, f.Immutable] = "default"
    zone: Annotated[f.ObjectName, f.Immutable]
    gibibytes: Annotated[int, f.Immutable]


class Volume(f.Managed):
    resource = f.Resource("ec2.example.com/v1", "Volume")
    spec: VolumeSpec


class SnapshotSpec(f.ManagedSpec):
    region: Annotated[f.ObjectName, f.Immutable] = "default"
    volume: Annotated[f.ObjectName, f.Immutable]
    """A Volume in the same namespace."""


class Snapshot(f.Managed):
    resource = f.Resource("ec2.example.com/v1", "Snapshot")
    spec: SnapshotSpec


class Ec2:
    def __init__(self, region: Region, secret: Mapping[str, str]) -> None:
        self.spec = region.spec
        self.client: Any = boto3.client(
            "ec2",
            self.spec.region,
            endpoint_url=self.spec.endpoint,
            aws_access_key_id=secret["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=secret["AWS_SECRET_ACCESS_KEY"],
            aws_session_token=secret.get("AWS_SESSION_TOKEN") or None,
            # The helper retries the whole pass, and must learn of each call that got no answer.
            config=Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=20),
        )

    async def call(self, operation: str, **arguments: Any) -> Any:
        try:
            return await f.in_thread(getattr(self.client, operation), **arguments)
        except ClientError as error:
            problem = error.response["Error"]
            if problem["Code"] == "RequestLimitExceeded":  # A 503, but EC2 has done nothing.
                raise f.Blocked("Throttled", "EC2 limits our requests", "it is retried") from None
            if error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
                raise  # It may have been carried out all the same.
            raise f.Blocked("Refused", f"{problem['Code']}: {problem['Message']}") from None
        except BotoCoreError as error:
            raise f.Unreachable("EC2 does not answer") from error

    async def check(self) -> None:
        await self.call("describe_availability_zones")

    async def close(self) -> None:
        self.client.close()


Ctx = f.Context[Any, Ec2]


class Ec2Resource(f.CloudResource[Ctx, f.Body]):
    """EC2 treats volumes and snapshots alike, but for their names and what creates them."""

    has_data = True

    def __init__(self, kind: str) -> None:
        self.kind, self.id_key = kind, f"{kind.title()}Id"

    async def request(self, ctx: Ctx, tag: str) -> str:
        if isinstance(spec := ctx.object.spec, VolumeSpec):
            # EC2 makes one volume for each token. A snapshot takes no token.
            arguments = {"AvailabilityZone": spec.zone, "Size": spec.gibibytes, "ClientToken": tag}
        elif source := await volume_id(ctx):
            arguments = {"VolumeId": source}
        else:
            raise f.Blocked("VolumeNotReady", f'the Volume "{spec.volume}" is not Ready')
        tags = [{"ResourceType": self.kind, "Tags": [{"Key": TAG, "Value": tag}]}]
        made = await ctx.backend.call(f"create_{self.kind}", TagSpecifications=tags, **arguments)
        return str(made[self.id_key])

    async def get(self, ctx: Ctx, id: str) -> f.Body | None:
        return next(iter(await self._list(ctx, f"{self.kind}-id", id)), None)

    async def find(self, ctx: Ctx, tag: str) -> list[str]:
        return [each[self.id_key] for each in await self._list(ctx, f"tag:{TAG}", tag)]

    async def update(self, ctx: Ctx, ours: f.Ours[f.Body]) -> f.Wait | None:
        if ours.state["State"] == "error":
            raise f.Blocked("Failed", f"EC2 could not make the {self.kind}", "create it again")
        return f.Wait(2, "Creating") if ours.state["State"] in ("creating", "pending") else None

    async def destroy(self, ctx: Ctx, id: str, state: f.Body) -> None:
        if state["State"] != "deleting":
            await ctx.backend.call(f"delete_{self.kind}", **{self.id_key: id})

    def command(self, ctx: Ctx, id: str) -> str:
        region = ["--region", ctx.backend.spec.region]
        return shlex.join(["aws", "ec2", f"delete-{self.kind}", f"--{self.kind}-id", id, *region])

    def settling_time(self, ctx: Ctx) -> float:
        return f.seconds(ctx.backend.spec.settling_time)

    async def _list(self, ctx: Ctx, key: str, value: str) -> list[f.Body]:
        query: f.Body = {"Filters": [{"Name": key, "Values": [value]}]}
        found = []
        while True:  # A page may be empty although a later one is not.
            page = await ctx.backend.call(f"describe_{self.kind}s", **query)
            found += [each for each in page[f"{self.kind.title()}s"] if each["State"] != "deleted"]
            if not page.get("NextToken"):
                return found
            query["NextToken"] = page["NextToken"]


async def volume_id(ctx: Ctx) -> str | None:
    body = await ctx.get(Volume.resource, ctx.object.spec.volume)
    status = Volume.model_validate(body).status if body else f.ManagedStatus()
    ready = any((each.type, each.status) == ("Ready", "True") for each in status.conditions)
    return status.holds[0].name if ready else None


async def wait_for_volume(ctx: Ctx) -> f.Wait | None:
    """It need not poll: after `ctx.get`, any change to the Volume causes a pass."""
    if ctx.object.status.holds or ctx.object.spec.adopt:
        return None  # A snapshot that exists outlives its Volume.
    if await volume_id(ctx):
        return None
    return f.Wait(3600, "VolumeNotReady", f'the Volume "{ctx.object.spec.volume}" is not Ready')


volume, snapshot = Ec2Resource("volume"), Ec2Resource("snapshot")
backends = f.Backends(Region, field="region", connect=Ec2)
volumes = f.Controller(
    Volume,
    name="ec2-volumes",
    backends=backends,
    steps=[f.ensure(volume)],
    finalize=f.Group("cleanup", [f.remove(volume)]),
    sweep=volume.sweep,
)
snapshots = f.Controller(
    Snapshot,
    backends=backends,
    watches=[Volume.resource],
    steps=[wait_for_volume, f.ensure(snapshot)],
    finalize=f.Group("cleanup", [f.remove(snapshot)]),
    sweep=snapshot.sweep,
)
controllers = [volumes, snapshots]

if __name__ == "__main__":
    f.command_line(controllers)()
