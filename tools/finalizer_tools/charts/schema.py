"""The JSON Schema of a chart's values: a misspelt key or a bad value fails before any change."""

from finalizers import Body

_BOOLEAN: Body = {"type": "boolean"}
_TEXT: Body = {"type": "string"}
_OBJECT: Body = {"type": "object"}
_OBJECTS: Body = {"type": "array", "items": _OBJECT}
_STRINGS: Body = {"type": "object", "additionalProperties": _TEXT}
_COUNT: Body = {"type": "integer", "minimum": 0}
_DURATION: Body = {"type": "string", "pattern": "^([0-9]{1,6}(ms|s|m|h)){0,4}$"}
_NAMESPACE_OR_ALL: Body = {
    "type": "string",
    "pattern": r"^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$",
}


def _only(**properties: Body) -> Body:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def values_schema(own_settings: dict[str, Body]) -> Body:
    settings = _only(
        clusterId={"type": "string", "pattern": "^([A-Za-z0-9][-A-Za-z0-9_.]{0,62})?$"},
        cleanupTimeout=_DURATION,
        resync=_DURATION,
        sweepInterval=_DURATION,
        stepTimeout=_DURATION,
        leaseDuration=_DURATION,
        watchTimeout=_DURATION,
        shutdownGrace=_DURATION,
        workers={"type": "integer", "minimum": 1, "maximum": 256},
        logFormat={"enum": ["logfmt", "json"]},
        logLevel={"enum": ["debug", "info", "warning", "error"]},
        **own_settings,
    )
    schema = _only(
        image=_only(
            registry=_TEXT | {"minLength": 1},
            repository=_TEXT | {"minLength": 1},
            tag=_TEXT,
            digest={"type": "string", "pattern": "^(sha256:[0-9a-f]{64})?$"},
            pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]},
        ),
        imagePullSecrets=_OBJECTS,
        # A list that decides RBAC rules must be the same for the chart and for the operator.
        settings=settings | {"required": [k for k, v in own_settings.items() if "minItems" in v]},
        env=_OBJECTS,
        envFrom=_OBJECTS,
        volumes=_OBJECTS,
        volumeMounts=_OBJECTS,
        replicas=_COUNT,
        disruptionBudget=_only(enabled=_BOOLEAN),
        terminationGracePeriodSeconds=_COUNT,
        resources=_OBJECT,
        crds=_only(install=_BOOLEAN, annotations=_STRINGS),
        uninstallCheck=_only(enabled=_BOOLEAN),
        admissionPolicy=_only(enabled=_BOOLEAN),
        serviceMonitor=_only(enabled=_BOOLEAN, labels=_STRINGS, interval=_DURATION),
        alerts=_only(
            enabled=_BOOLEAN,
            labels=_STRINGS,
            terminatingSeconds=_COUNT,
            leftoverSeconds=_only(Deferred=_COUNT, Orphaned=_COUNT, Retained=_COUNT),
        ),
        dashboard=_only(enabled=_BOOLEAN, labels=_STRINGS),
        serviceAccount=_only(create=_BOOLEAN, name=_TEXT, annotations=_STRINGS),
        rbac=_only(
            create=_BOOLEAN,
            aggregate=_BOOLEAN,
            restrictWrites=_BOOLEAN,
            secretNamespaces={"type": "array", "items": _NAMESPACE_OR_ALL},
        )
        | {"required": ["restrictWrites", "secretNamespaces"]},
        networkPolicy=_only(enabled=_BOOLEAN, ingress=_OBJECTS, egress=_OBJECTS),
        commonLabels=_STRINGS,
        topologySpreadConstraints=_OBJECTS,
        podSecurityContext=_OBJECT,
        podLabels=_STRINGS,
        podAnnotations=_STRINGS,
        nodeSelector=_STRINGS,
        tolerations=_OBJECTS,
        affinity=_OBJECT,
        priorityClassName=_TEXT,
        **{"global": _OBJECT, "operator-library": _OBJECT},  # Helm adds these two.
    )
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | schema
