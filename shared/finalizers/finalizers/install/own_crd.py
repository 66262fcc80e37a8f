"""What a CRD that the author maintains must have, before a Controller can rely on it."""

from collections.abc import Iterator

from finalizers.api.models import ManagedSpec
from finalizers.api.schema import is_immutable
from finalizers.kube.client import Body

_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_POLICY_FIELDS = {f"spec.{field.alias}" for field in ManagedSpec.model_fields.values()}


def what_it_lacks(installed: Body, generated: Body) -> list[str]:
    """Compare it with the CRD that the model describes. Whatever else it has is left alone."""
    annotations = installed["metadata"].get("annotations", {})
    lacks = [
        f"the annotation {key}={value}"
        for key, value in generated["metadata"].get("annotations", {}).items()
        if annotations.get(key) != value
    ]
    [wanted] = generated["spec"]["versions"]
    versions = {each["name"]: each for each in installed["spec"]["versions"]}
    if (version := versions.get(wanted["name"])) is None:
        return [*lacks, f"the version {wanted['name']}"]
    if "status" not in version.get("subresources", {}):
        lacks.append("the status subresource")
    schema, needed = (each["schema"]["openAPIV3Schema"] for each in (version, wanted))
    spec = schema.get("properties", {}).get("spec", {})
    if "spec" not in schema.get("required", ()) and "default" not in spec:
        lacks.append("spec as a required field")
    for section in ("spec", "status"):
        lacks += _field(schema, section, needed["properties"][section], section)
    return lacks


def _field(parent: Body, name: str, needed: Body, path: str) -> Iterator[str]:
    field = parent.get("properties", {}).get(name)
    if field is None:
        if path == "spec.recoveryWindow":
            return  # Such a kind offers no recovery window.
        # The API server would prune it, or accept values that decide wrongly what is destroyed.
        if not parent.get(_KEEPS_UNKNOWN) or path in ("spec", *_POLICY_FIELDS):
            yield f"the field {path}"
        elif is_immutable(needed):
            yield f"the field {path} with the rule self == oldSelf"
        return
    if path in _POLICY_FIELDS:
        checks = (key for key in ("type", "enum", "pattern") if field.get(key) != needed.get(key))
        yield from (f"the generated {key} on {path}" for key in checks)
    if is_immutable(needed):
        rules = (
            each["rule"].replace(" ", "") for each in field.get("x-kubernetes-validations", ())
        )
        if not {"self==oldSelf", "oldSelf==self"}.intersection(rules):
            yield f"the rule self == oldSelf on {path}"
        if name not in parent.get("required", ()) and "default" not in field:
            yield f"a default for {path}, or it as a required field"
    if "items" in needed:
        field, needed = field.get("items", {}), needed["items"]
    for child, schema in needed.get("properties", {}).items():
        yield from _field(field, child, schema, f"{path}.{child}")
