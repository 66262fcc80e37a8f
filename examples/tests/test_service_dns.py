"""A kind that the operator does not own, judged at the DNS server."""

import json
import subprocess
import sys

import pytest
import service_dns

from finalizer_tools.sandbox import environment
from finalizer_tools.testing import crash_test, eventually
from support.doctor import HOLD
from support.recipes import bookkeeping, dns_settings, records_in, service, tool
from support.shelves import fetch, remove, uid

pytestmark = pytest.mark.slow

OPERATOR, FINALIZER = "service-dns", "dns.example.com/cleanup"


@pytest.fixture(scope="module")
def operator(sandbox):
    # No resync, so whatever happens is caused by an event.
    env = dns_settings(sandbox) | {"FINALIZERS_RESYNC": "1h"}
    sandbox.add_operator("service_dns:controller", env=env)
    yield
    sandbox.remove(OPERATOR)


class Site:
    """One Service, whose hosts have its namespace in them."""

    def __init__(self, cluster, dns, namespace):
        self.cluster, self.dns, self.namespace = cluster, dns, namespace
        self.target = ["service/web", "-n", namespace]

    def host(self, label):
        return f"{label}-{self.namespace}.sandbox.test"

    def create(self, **annotations):
        self.body = self.cluster.create(
            service("web", self.namespace, self.host("a"), **annotations)
        )
        return self.body

    def published(self, **annotations):
        self.create(**annotations)
        self.wait_names("a")
        eventually(lambda: "destroyed" in self.preview() or "retained" in self.preview())
        return self.body

    def preview(self):
        return tool(self.cluster, "preview", *self.target)

    def annotate(self, **values):
        keys = {f"dns.example.com/{key.replace('_', '-')}": v for key, v in values.items()}
        self.cluster.patch(self.body, {"metadata": {"annotations": keys}})

    def names(self):
        ours = (each.name for each in self.dns.records() if self.namespace in each.name)
        return sorted({name.partition("-")[0] for name in ours})

    def wait_names(self, *labels):
        eventually(lambda: self.names() == list(labels))

    def wait_finalizers(self, *names):
        self.cluster.wait(self.body, lambda b: b["metadata"].get("finalizers", []) == list(names))

    def wait_why(self, text):
        eventually(lambda: text in tool(self.cluster, "why", *self.target))

    def records(self):
        return records_in(self.cluster, self.namespace)

    def states(self):
        return [each["state"] for each in self.records()]

    def companions(self):
        return bookkeeping(self.cluster, "companion", self.namespace)


@pytest.fixture
def site(operator, sandbox, cluster, dns, namespace):
    yield Site(cluster, dns, namespace)
    sandbox.ensure("dns", OPERATOR)
    for body in cluster.list("Service", namespace):
        remove(cluster, body)


def test_only_a_selected_service_is_touched_and_only_its_finalizers(cluster, site, dns, namespace):
    plain = cluster.create(service("plain", namespace))
    created = site.published()
    live = cluster.read(created)
    assert dns.lookup(site.host("a")) == [created["spec"]["clusterIP"]]
    assert live["metadata"]["finalizers"] == [FINALIZER]
    assert live["metadata"]["annotations"] == created["metadata"]["annotations"]
    assert (live["spec"], live["status"]) == (created["spec"], created["status"])

    cluster.patch(live, {"spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": False}})
    status = {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}
    theirs = cluster.patch(live, {"status": status}, "status")["status"]
    eventually(lambda: dns.lookup(site.host("a")) == ["192.0.2.7"])
    assert cluster.read(live)["status"] == theirs

    remove(cluster, live)
    assert (site.names(), site.records()) == ([], [])
    eventually(lambda: not site.companions())
    assert cluster.read(plain) == plain


def test_a_new_host_replaces_the_old_and_no_host_releases_the_service(site):
    site.published()
    site.annotate(host=f" {site.host('b').upper()}.\n")
    site.wait_names("b")
    site.annotate(host=None)
    site.wait_finalizers()
    assert site.names() == []
    eventually(lambda: not site.companions())
    site.annotate(host=site.host("a"))
    site.wait_names("a")
    assert site.records() == []


def test_in_a_recovery_window_the_name_is_reserved_and_leads_nowhere(cluster, site, dns):
    remove(cluster, site.published(recovery_window="1h"))
    eventually(lambda: dns.lookup(site.host("a")) == [])
    assert site.names() == ["a"]

    adopter = site.create(adopt="true")
    eventually(lambda: dns.lookup(site.host("a")) == [adopter["spec"]["clusterIP"]])
    eventually(lambda: not site.records())


def test_a_retained_name_does_not_keep_a_namesake_from_another_host(cluster, site):
    remove(cluster, site.published(deletion_policy="Retain"))
    cluster.create(service("web", site.namespace, site.host("b")))
    site.wait_names("a", "b")


def test_changes_while_the_operator_is_down_are_cleaned_up(sandbox, cluster, site):
    site.published()
    sandbox.stop(OPERATOR)
    site.annotate(host=site.host("b"))
    sandbox.start(OPERATOR)
    site.wait_names("b")

    sandbox.stop(OPERATOR)
    # This takes off the annotation and the finalizer together.
    cluster.kubectl("replace", "-f", "-", input=json.dumps(service("web", site.namespace)))
    sandbox.start(OPERATOR)
    site.wait_names()
    eventually(lambda: not site.companions())


def test_a_mistyped_host_is_reported_and_removes_nothing(sandbox, cluster, site):
    body = site.published()
    site.annotate(host="not a host")
    site.wait_why("InvalidSpec")

    def our_events():
        """The API server's repair of cluster IPs sends Events about Services too."""
        events = cluster.list("Event", site.namespace)
        return [each for each in events if "repair-controller" not in each["reportingComponent"]]

    [event] = eventually(our_events)
    assert (event["involvedObject"]["uid"], event["reason"]) == (uid(body), "InvalidSpec")
    metric = 'finalizers_unfinished_objects{controller="service"} 1'
    eventually(lambda: metric in fetch(sandbox, "/metrics", OPERATOR)[1])
    assert site.names() == ["a"]


def test_a_service_that_never_made_sense_gets_no_finalizer_until_it_does(cluster, site):
    site.body = cluster.create(service("web", site.namespace, "not a host"))
    site.wait_why("InvalidSpec")
    site.wait_finalizers()
    site.annotate(host=site.host("a"))
    site.wait_names("a")


@pytest.mark.parametrize("policy", ["retain\n", "Keep"])
def test_any_policy_but_delete_keeps_the_record_until_it_is_reaped(cluster, site, policy):
    body = site.published()
    site.annotate(deletion_policy=policy)
    assert "retained: record" in site.preview()
    remove(cluster, body)
    assert (site.names(), site.states()) == (["a"], ["Retained"])
    assert "Retained" in tool(cluster, "leftovers", "-n", site.namespace)

    tool(cluster, "leftovers", "reap", "svc/web", "-n", site.namespace, "--yes")
    site.wait_names()


def test_removing_every_annotation_at_once_still_retains_and_can_be_adopted(site):
    site.published(deletion_policy="Retain")
    site.annotate(host=None, deletion_policy=None)
    site.wait_finalizers()
    assert (site.names(), site.states()) == (["a"], ["Retained"])

    site.annotate(host=site.host("a"))
    site.wait_why("set the annotation dns.example.com/adopt to true")
    site.annotate(adopt="True")
    eventually(lambda: not site.records())
    site.annotate(host=None)
    site.wait_names()


def test_another_services_host_is_left_alone(cluster, site, dns, namespace):
    first = site.published()
    second = cluster.create(service("second", namespace, site.host("a")))
    eventually(lambda: "Conflict" in tool(cluster, "why", "service/second", "-n", namespace))
    remove(cluster, second)
    assert dns.lookup(site.host("a")) == [first["spec"]["clusterIP"]]


def test_someone_elses_txt_record_on_our_name_stays_and_hides_nothing(cluster, site, dns):
    body = site.published()
    dns.add(site.host("a"), "TXT", '"v=spf1 -all"')
    remove(cluster, body)
    [left] = (each for each in dns.records() if site.namespace in each.name)
    assert "v=spf1" in str(left)


def test_a_field_that_a_new_release_adds_replaces_nothing(sandbox, cluster, site):
    site.published()
    sandbox.stop(OPERATOR)
    [companion] = site.companions()
    earlier = json.loads(companion["data"]["companion.json"])
    del earlier["spec"]["host"]
    cluster.patch(companion, {"data": {"companion.json": json.dumps(earlier)}})
    logged = len(sandbox.logs(OPERATOR))
    sandbox.start(OPERATOR)
    eventually(
        lambda: f"{site.namespace} name=web result=success" in sandbox.logs(OPERATOR)[logged:]
    )
    [companion] = site.companions()
    assert json.loads(companion["data"]["companion.json"])["uid"] == earlier["uid"]
    assert "cleanup." not in sandbox.logs(OPERATOR)[logged:]


def test_a_changed_zone_does_not_pass_for_a_finished_cleanup(sandbox, cluster, site):
    body = site.published()
    sandbox.stop(OPERATOR)
    env = dns_settings(sandbox) | {"FINALIZERS_DNS_ZONE": "other.test"}
    other = sandbox.add_operator("service_dns:controller", name="other-zone", env=env)
    try:
        cluster.delete(body)
        site.wait_why("is not in the zone")
    finally:
        sandbox.remove(other)
    sandbox.start(OPERATOR)
    cluster.wait_gone(body)
    assert site.names() == []


def test_a_blocked_deletion_is_explained_and_released_and_cleaned_up_later(sandbox, cluster, site):
    body = site.published()
    sandbox.stop("dns")
    cluster.delete(body)
    site.wait_why("the DNS server does not answer")
    shown = tool(cluster, "why", *site.target)
    assert site.host("a") in shown and "dns.example.com/deletion-policy=Retain" in shown
    assert "cleanup by the Service operator" in tool(cluster, "stuck", "-A", "--older-than=0s")

    tool(cluster, "release", *site.target, f"--finalizer={FINALIZER}", "--yes")
    cluster.wait_gone(body)
    eventually(lambda: not site.companions())
    assert site.states() == ["Deferred"]
    sandbox.start("dns")
    site.wait_names()
    eventually(lambda: not site.records())


def test_retain_counts_while_another_finalizer_keeps_a_deferred_service(sandbox, cluster, site):
    body = site.published(cleanup_timeout="1s")
    cluster.patch(body, {"metadata": {"finalizers": [FINALIZER, HOLD]}})
    sandbox.stop("dns")
    cluster.delete(body)
    site.wait_finalizers(HOLD)
    assert site.states() == ["Deferred"]
    site.annotate(deletion_policy="Retain")
    eventually(lambda: site.states() == ["Retained"])
    cluster.patch(body, {"metadata": {"finalizers": None}})
    eventually(lambda: not site.companions())
    assert site.states() == ["Retained"]


def test_a_finalizer_removed_by_force_leaves_a_record_and_destroys_nothing(sandbox, cluster, site):
    body = site.published()
    sandbox.stop(OPERATOR)
    cluster.delete(body)
    cluster.patch(body, {"metadata": {"finalizers": None}})
    sandbox.start(OPERATOR)
    eventually(lambda: not site.companions())
    [record] = site.records()
    assert (record["state"], record["holds"][0]["name"]) == ("Orphaned", site.host("a"))
    assert site.names() == ["a"]


def test_a_lost_companion_loses_nothing(cluster, site):
    body = site.published()
    cluster.delete(*site.companions())
    remove(cluster, body)
    assert (site.names(), site.records()) == ([], [])


def test_a_tenants_lease_cannot_pose_as_the_operator_of_a_finalizer(cluster, site, namespace):
    kind = {"resource": "services", "kind": "Service.acme.test"}
    kinds = {"version": 1, "kinds": [kind | {"finalizers.example.com/finalizers": HOLD}]}
    meta = {"name": "services.acme.test", "namespace": namespace}
    meta["annotations"] = {"finalizers.example.com/kinds": json.dumps(kinds)}
    cluster.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": meta})
    site.body = cluster.create(service("web", namespace))
    cluster.patch(site.body, {"metadata": {"finalizers": [HOLD]}})
    cluster.delete(site.body)
    shown = tool(cluster, "why", *site.target)
    cluster.patch(site.body, {"metadata": {"finalizers": None}})
    assert HOLD in shown and "Service operator" not in shown


def test_uninstalling_leaves_no_finalizer_and_reinstalling_resumes(sandbox, site, tmp_path):
    component = sandbox.component(OPERATOR)
    env = environment.for_child(tmp_path) | component.command().env

    def command(name, **settings):
        program = [sys.executable, service_dns.__file__, name]
        return subprocess.run(program, env=env | settings, capture_output=True, text=True)

    site.published()
    assert f"Service {site.namespace}/web" in command("check-unused").stderr
    assert "is still running" in command("release-all", FINALIZERS_LEASE_DURATION="2s").stderr
    sandbox.stop(OPERATOR)
    assert command("release-all").returncode == 0
    assert command("check-unused").returncode == 0
    site.wait_finalizers()
    assert (site.names(), site.states()) == (["a"], ["Retained"])

    sandbox.start(OPERATOR)
    site.wait_finalizers(FINALIZER)
    eventually(lambda: not site.records())
    site.annotate(host=None)
    site.wait_names()


def test_it_passes_the_crash_test(sandbox, dns):
    def sample(name):
        return service(name, host=f"{name}.sandbox.test")

    tried = crash_test(
        sandbox, service_dns.controller, sample, dns.records, env=dns_settings(sandbox)
    )
    assert any("after the write POST configmaps" in each for each in tried)
