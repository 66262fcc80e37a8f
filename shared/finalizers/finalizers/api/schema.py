"""The CRD that a model describes, and what can be read from a CRD."""

from finalizers.api.models import Immutable, Object
from finalizers.kube.client import CRDS, Body


def generate_crd(kind: type[Object], annotations: dict[str, str], window: bool = True) -> Body:
    source = kind.model_json_schema()
    source["properties"].pop("metadata")
    source["required"] = ["spec"]
    schema = _structural(source, source["$defs"], kind.__name__)
    if not window:
        del schema["properties"]["spec"]["properties"]["recoveryWindow"]
    # With no status at all, `helm --wait` would take a new object for a ready one.
    schema["properties"]["status"]["default"] = {"observedGeneration": -1}
    schema["properties"] |= {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    if kind.rules:
        schema["x-kubernetes-validations"] = [vars(rule) for rule in kind.rules]
    ready = '.status.conditions[?(@.type=="Ready")]'
    paths = {**kind.columns, "Ready": f"{ready}.status", "Reason": f"{ready}.reason"}
    columns = [{"name": name, "type": "string", "jsonPath": path} for name, path in paths.items()]
    columns.append({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})
    resource = kind.resource
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": CRDS.api_version,
        "kind": CRDS.kind,
        "metadata": {"name": resource.name} | ({"annotations": annotations} if annotations else {}),
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [version],
        },
    }


def _structural(source: Body, definitions: Body, path: str) -> Body:
    """Turn pydantic's JSON Schema into the subset that Kubernetes accepts."""
    schema = {key: value for key, value in source.items() if key not in ("title", "$defs")}
    if reference := schema.pop("$ref", None):
        return _structural(definitions[reference.rpartition("/")[2]] | schema, definitions, path)
    if choices := [each for each in schema.pop("anyOf", ()) if each.get("type") != "null"]:
        if len(choices) == 1:
            return _structural(choices[0] | schema, definitions, path)
        if {each.get("type") for each in choices} != {"integer", "string"}:
            raise ValueError(f"{path}: a CRD can hold no union but `int | str` and `X | None`")
        for each in choices:
            schema |= {key: value for key, value in each.items() if key != "type"}
        schema["x-kubernetes-int-or-string"] = True
    if schema.get("default") in (None, [], {}):
        schema.pop("default", None)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split())
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in schema:
            schema[bound], schema[exclusive] = schema[exclusive], True
    if schema.get("additionalProperties") is True:
        schema["x-kubernetes-preserve-unknown-fields"] = schema.pop("additionalProperties")
    for key in ("items", "additionalProperties"):
        if key in schema:
            schema[key] = _structural(schema[key], definitions, path)
    if "properties" in schema:
        schema["properties"] = {
            name: _structural(field, definitions, f"{path}.{name}")
            for name, field in schema["properties"].items()
        }
        _check_immutable(schema, path)
    return schema


def is_immutable(field: Body) -> bool:
    return vars(Immutable) in field.get("x-kubernetes-validations", ())


def spec_schema(crd: Body) -> Body:
    """The schema of `spec` in the version that the CRD stores."""
    stored = next(version for version in crd["spec"]["versions"] if version["storage"])
    schema: Body = stored["schema"]["openAPIV3Schema"].get("properties", {}).get("spec", {})
    return schema


def immutable_values(spec: Body, crd: Body) -> Body:
    """The part of a spec that is `Immutable`, and so says where its resources are."""
    fields = spec_schema(crd).get("properties", {})
    return {key: value for key, value in spec.items() if is_immutable(fields.get(key, {}))}


def _check_immutable(schema: Body, path: str) -> None:
    for name, field in schema["properties"].items():
        if (
            is_immutable(field)
            and "default" not in field
            and name not in schema.get("required", ())
        ):
            raise ValueError(
                f"{path}.{name} is Immutable, so it must be required or have a default: "
                "an optional field can be changed by removing it and adding it again"
            )
