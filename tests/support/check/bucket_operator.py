"""A sound operator, which each argument gives one flaw or one harmless habit.

It uses only the standard library, so it starts quickly and has nothing of ours in it.
"""

import base64
import functools
import http.client
import json
import os
import socket
import ssl
import sys
import threading
import time
from collections import Counter
from pathlib import Path

TRAITS = set(sys.argv[1:])
FINALIZER = "cleanup" if "bare-name" in TRAITS else "check.example.com/cleanup"
API = "/apis/check.example.com/v1"
CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/buckets.check.example.com"

kubeconfig = "~/.kube/config" if "reads-home" in TRAITS else os.environ["KUBECONFIG"]
config = json.loads(Path(kubeconfig).expanduser().read_text())
cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
trust = ssl.create_default_context(
    cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
)
server = cluster["server"].removeprefix("https://")
kept_open = http.client.HTTPSConnection(server, context=trust)
remembered, released, failures = set(), set(), Counter()
started = time.monotonic()
port = socket.create_server(("127.0.0.1", 0)) if "listens" in TRAITS else None


class Refused(Exception):
    pass


def kube(method, path, body=None):
    form = "json-patch" if isinstance(body, list) else "merge-patch"
    sending = f"application/{form}+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {token}", "Content-Type": sending}
    is_watch = "watch=" in path
    connection = http.client.HTTPSConnection(server, context=trust) if is_watch else kept_open
    connection.request(method, path, body and json.dumps(body), headers)
    reply = connection.getresponse()
    answer = reply.readline() if is_watch else reply.read()
    if reply.status >= 400:
        raise Refused(f"{method} {path}: {reply.status}")
    return json.loads(answer or "{}")


def store(bucket, method, path):
    if "slow" in TRAITS and method != "GET":
        time.sleep(2)
    connection = http.client.HTTPConnection(bucket["spec"]["store"])
    connection.request(method, f"/{path}")
    reply = connection.getresponse()
    return reply.read().decode() if reply.status == 200 else None


def path_of(bucket):
    return (
        f"{API}/namespaces/{bucket['metadata']['namespace']}/buckets/{bucket['metadata']['name']}"
    )


def set_finalizers(bucket, finalizers):
    metadata = {"finalizers": finalizers, "resourceVersion": bucket["metadata"]["resourceVersion"]}
    if "overwrites-briefly" in TRAITS and FINALIZER in finalizers:
        kube("PATCH", path_of(bucket), {"metadata": {"finalizers": [FINALIZER]}})
        metadata = {"finalizers": finalizers[-2:]}  # This is the right list again.
    if "stale-list" in TRAITS:
        del metadata["resourceVersion"]
    bucket.update(kube("PATCH", path_of(bucket), {"metadata": metadata}))


def set_status(bucket, /, **status):
    if "polls" in TRAITS:
        status["seen"] = time.strftime("%Y-%m-%dT%H:%M:%SZ")
    if any(bucket.get("status", {}).get(key) != value for key, value in status.items()):
        bucket.update(kube("PATCH", f"{path_of(bucket)}/status", {"status": status}))


def drop_all_but(bucket, name, uid):
    """Those that earlier specs named."""
    if not TRAITS & {"id-in-status", "forgets-old-spec"}:
        for each in store(bucket, "GET", f"?owner={uid}").split():
            if each != name:
                store(bucket, "DELETE", each)


def make_child(bucket):
    path = f"/api/v1/namespaces/{bucket['metadata']['namespace']}/configmaps"
    if not kube("GET", f"{path}?fieldSelector=metadata.name={bucket['metadata']['name']}")["items"]:
        kube("POST", path, {"metadata": {"name": bucket["metadata"]["name"]}})


def provision(bucket, finalizers, name, uid):
    has_one = finalizers if "only-if-empty" in TRAITS else FINALIZER in finalizers
    if not has_one and not TRAITS & {"no-finalizer", "finalizer-last"}:
        set_finalizers(bucket, [*finalizers, FINALIZER])
    elif "creates-once" in TRAITS:
        return
    if "sweeps" in TRAITS:  # As if no other cluster used the store.
        for each in set(store(bucket, "GET", "").split()) - {name}:
            store(bucket, "DELETE", each)
    if "id-in-status" in TRAITS:
        name = bucket.get("status", {}).get("bucket") or f"{name}-{os.urandom(4).hex()}"
    owner = store(bucket, "GET", name)
    if owner is None or (owner == "" and "takes-over" in TRAITS):
        if "marks-afterwards" in TRAITS:
            store(bucket, "PUT", f"{name}?owner=")
        store(bucket, "PUT", f"{name}?owner={uid}")
    if "has-child" in TRAITS or ("child-once" in TRAITS and owner is None):
        make_child(bucket)
    if bucket.get("status", {}).get("bucket", name) != name:
        drop_all_but(bucket, name, uid)
    remembered.add(uid)
    if "keeps-notes" in TRAITS:
        store(bucket, "PUT", f".made?owner={','.join(remembered)}")
    if FINALIZER not in finalizers and "finalizer-last" in TRAITS:
        set_finalizers(bucket, [*finalizers, FINALIZER])
    set_status(bucket, bucket=name)


def clean_up(bucket, name, uid):
    if "never-releases" in TRAITS or ("wears-out" in TRAITS and len(released - {uid}) == 3):
        threading.Event().wait()
    is_unnoted = "keeps-notes" in TRAITS and uid not in store(bucket, "GET", ".made")
    destroys = "destroys-with-crd" in TRAITS or is_unnoted
    if not destroys and "deletionTimestamp" in kube("GET", CRD)["metadata"]:
        if "hangs-with-crd" in TRAITS:
            raise Refused("the CRD is being deleted")
        return
    if "needs-secret" in TRAITS:
        kube("GET", f"/api/v1/namespaces/{bucket['metadata']['namespace']}/secrets/login")
    if "waits-after-start" in TRAITS and uid not in remembered and time.monotonic() < started + 12:
        raise Refused("an earlier process's request may still land")
    if "needs-removal-by-hand" in TRAITS and uid not in remembered and store(bucket, "GET", name):
        raise Refused(f"an earlier process made {name}")
    if is_unnoted and uid not in remembered and store(bucket, "GET", name):
        return
    if "keeps-notes" in TRAITS:  # On each try, over those of any other copy.
        store(bucket, "PUT", f".made?owner={','.join(remembered)}")
    if "relies-on-memory" in TRAITS and uid not in remembered:
        return
    if "gives-up" in TRAITS and failures[uid] >= 3:
        return
    if "id-in-status" in TRAITS:
        name = bucket.get("status", {}).get("bucket", name)
    if "no-fence" not in TRAITS:
        store(bucket, "POST", f"?owner={uid}")
    owner = store(bucket, "GET", name)
    if owner is None and "missing-is-an-error" in TRAITS:
        raise Refused(f"there is no bucket {name}")
    if owner == uid or "deletes-by-name" in TRAITS:
        store(bucket, "DELETE", name)
    if "present-spec-only" not in TRAITS:
        drop_all_but(bucket, name, uid)
    if "makes-it-again" in TRAITS and not released:
        threading.Timer(1.5, store, [bucket, "PUT", f"{name}?owner=timer"]).start()
    released.add(uid)


@functools.cache
def take_the_lead(address):
    store({"spec": {"store": address}}, "PUT", f".leader?owner={os.getpid()}")


def reconcile(bucket):
    if "newest-leads" in TRAITS:
        take_the_lead(bucket["spec"]["store"])
        if store(bucket, "GET", ".leader") != str(os.getpid()):
            raise Refused("a newer process has taken over")
    metadata, name = bucket["metadata"], bucket["spec"]["bucket"]
    finalizers, uid = metadata.get("finalizers", []), metadata["uid"]
    if "deletionTimestamp" not in metadata:
        provision(bucket, finalizers, name, uid)
    elif "only-if-empty" in TRAITS and FINALIZER not in finalizers:
        clean_up(bucket, name, uid)
    elif FINALIZER in finalizers:
        try:
            clean_up(bucket, name, uid)
        except OSError as error:
            failures[uid] += 1
            if "silent" not in TRAITS:
                set_status(bucket, blocked=type(error).__name__)
            if "exits" in TRAITS:
                sys.exit(f"cannot reach the store: {error}")
            raise
        if "stale-index" in TRAITS:
            entry = f"/metadata/finalizers/{finalizers.index(FINALIZER)}"
            kube("PATCH", path_of(bucket), [{"op": "remove", "path": entry}])
        else:
            set_finalizers(bucket, [each for each in finalizers if each != FINALIZER])


while True:
    listed, failed = kube("GET", f"{API}/buckets"), False
    for each in listed["items"]:
        try:
            reconcile(each)
        except (Refused, OSError, http.client.HTTPException) as error:
            print(error, flush=True)
            failed = True
            if "counts-retries" in TRAITS:
                set_status(each, retries=each["status"].get("retries", 0) + 1)
                time.sleep(1.2)
    if "polls" in TRAITS or failed:
        time.sleep(2 if "polls" in TRAITS else 0.3)
    else:  # This returns at the first change.
        kube(
            "GET", f"{API}/buckets?watch=1&resourceVersion={listed['metadata']['resourceVersion']}"
        )
