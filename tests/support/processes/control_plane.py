"""etcd, kube-apiserver, kube-scheduler and the extender on loopback, set up by etc/kubernetes.

There is no kubelet, so no pod runs. `make test-kubernetes` installs the programs.
"""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
from collections import defaultdict
from pathlib import Path

import psutil
import requests
import yaml

from tests.support.processes.commands import BIN, wait_until

ROOT = Path(__file__).parents[3]
PROGRAMS = Path(os.environ.get("PLACEMENT_TEST_KUBERNETES", ROOT / ".venv-kubernetes/bin"))
MANIFESTS = ROOT / "etc/kubernetes"
PODS = "/api/v1/namespaces/default/pods"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/placement/leases/placement-scheduler"
ACCOUNT = "placement-scheduler"


def manifests():
    names = yaml.safe_load((MANIFESTS / "kustomization.yaml").read_text())["resources"]
    return [each for name in names for each in yaml.safe_load_all((MANIFESTS / name).read_text())]


def manifest(kind):
    return next(each for each in manifests() if each["kind"] == kind)


def container(number):
    return manifest("Deployment")["spec"]["template"]["spec"]["containers"][number]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(url, **options):
    with contextlib.suppress(OSError):
        return requests.get(url, timeout=10, proxies={"all": ""}, **options).ok
    return False


class ControlPlane(contextlib.ExitStack):
    """A context manager. Each program's log is in `folder`."""

    def __init__(self, folder, programs=PROGRAMS):
        super().__init__()
        self._programs = programs
        self.folder, self.url = folder, f"https://127.0.0.1:{free_port()}"
        self.addresses = defaultdict(lambda: f"127.0.0.1:{free_port()}")  # of each pod's extender
        self._authority = str(folder / "apiserver.crt")
        self._admin = requests.Session()
        self._admin.trust_env, self._admin.verify = False, self._authority

    def start(self):
        """Start etcd and the API server, and apply the manifests."""
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._spawn(
            *(self._programs / "etcd", f"--data-dir={self.folder}/etcd"),
            *(f"--{each}-client-urls={etcd}" for each in ("listen", "advertise")),
            *(f"--{each}-peer-urls={peer}" for each in ("listen", "initial-advertise")),
            f"--initial-cluster=default={peer}",
        )
        token, key = secrets.token_urlsafe(), self.folder / "apiserver.key"
        (self.folder / "users").write_text(f"{token},test,test,system:masters")
        self._admin.headers["Authorization"] = f"Bearer {token}"
        self._spawn(
            self._programs / "kube-apiserver",
            *(f"--etcd-servers={etcd}", f"--cert-dir={self.folder}"),
            *(f"--{each}-address=127.0.0.1" for each in ("bind", "advertise")),
            *(f"--secure-port={self.url.rpartition(':')[2]}", "--endpoint-reconciler-type=none"),
            *(f"--token-auth-file={self.folder}/users", "--authorization-mode=RBAC"),
            *(f"--service-account-{each}-file={key}" for each in ("key", "signing-key")),
            *(f"--service-account-issuer={self.url}", "--service-cluster-ip-range=192.0.2.0/24"),
            # Without a controller manager, these would refuse every pod and taint every node.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        )
        trust = {"headers": self._admin.headers, "verify": self._authority}
        for path in ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"):
            wait_until(lambda path=path: answers(self.url + path, **trust))
        for each in manifests():
            self.create(each)
        # An account with the extender's role alone shows that it needs none of the scheduler's.
        alone = {"name": "alone", "namespace": "placement"}
        self.create(manifest("ServiceAccount") | {"metadata": alone})
        subjects = [{"kind": "ServiceAccount", **alone}]
        for binding in (manifest("ClusterRoleBinding"), manifest("RoleBinding")):
            metadata = binding["metadata"] | {"name": "alone"}
            self.create(binding | {"metadata": metadata, "subjects": subjects})
        return self

    def call(self, method, path, body=None, **params):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Content-Type": f"application/{kind}"}
        answer = self._admin.request(method, self.url + path, params, None, headers, json=body)
        assert answer.ok, answer.text
        return answer.json()

    def create(self, thing):
        version, namespace = thing["apiVersion"], thing["metadata"].get("namespace")
        path = f"/{'apis' if '/' in version else 'api'}/{version}"
        path += f"/namespaces/{namespace}" if namespace else ""
        plural = re.sub("ys$", "ies", re.sub("sss$", "sses", f"{thing['kind'].lower()}s"))
        return self.call("POST", f"{path}/{plural}", thing, fieldValidation="Strict")

    def add_node(self, name, cpus, **more):
        amounts = {"cpu": str(cpus), "memory": "256Gi", "pods": "250", **more}
        status = {"capacity": amounts, "allocatable": amounts}
        self.create(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
        )

    def add_pod(self, name, spec, **labels):
        metadata, spec = (
            {"name": name, "namespace": "default", "labels": labels},
            {"schedulerName": "placement"} | spec,
        )
        return self.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    @property
    def user_id(self):
        """That of the claims of its pods."""
        return f"kubernetes:{self.call('GET', '/api/v1/namespaces/kube-system')['metadata']['uid']}"

    def try_binding(self, name, node):
        """Return the answer to a dry run of a binding."""
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
        return self._admin.post(f"{self.url}{PODS}/{name}/binding?dryRun=All", json=binding).text

    def delete_pod(self, name):
        self.call("DELETE", f"{PODS}/{name}", gracePeriodSeconds=0)

    def clear(self):
        self.call("DELETE", PODS, gracePeriodSeconds=0)
        self.call("DELETE", "/api/v1/nodes")
        self.call("DELETE", "/apis/policy/v1/namespaces/default/poddisruptionbudgets")
        self.call("DELETE", LEASE.rpartition("/")[0])

    def pod(self, name):
        return self.call("GET", f"{PODS}/{name}")

    def bindings(self, version):
        """Yield each pod that is bound after this version of the list, as it happens."""
        while True:  # the server ends a watch that falls behind
            query = {"watch": 1, "resourceVersion": version, "fieldSelector": "spec.nodeName!="}
            with self._admin.get(self.url + PODS, params=query, stream=True, timeout=60) as answer:
                for event in map(json.loads, answer.iter_lines(chunk_size=None)):
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield from [event["object"]] if event["type"] == "ADDED" else ()

    def start_scheduler(self, *, pod=None, is_stock=False, client_rate=None, **of_extender):
        config = yaml.safe_load(manifest("ConfigMap")["data"]["config.yaml"])
        config["extenders"][0] |= {"urlPrefix": f"http://{self.addresses[pod]}", **of_extender}
        if is_stock:
            del config["extenders"], config["percentageOfNodesToScore"]
        config["clientConnection"] = {"kubeconfig": self._kubeconfig(ACCOUNT)}
        if client_rate:
            config["clientConnection"] |= {"qps": client_rate, "burst": client_rate}
        (path := self.folder / f"scheduler-{pod}.yaml").write_text(yaml.safe_dump(config))
        env = {each["name"]: each["value"] for each in container(0)["env"] if not is_stock}
        program = self._programs / "kube-scheduler"
        return self._spawn(program, f"--config={path}", "--secure-port=0", pod=pod, **env)

    def start_extender(self, service_url, token, *, pod=None):
        """Start it with the Deployment's arguments, and wait until its probes pass."""
        (path := self.folder / "token").write_text(token)
        probes = f"127.0.0.1:{free_port()}"
        process = self._spawn(
            BIN / "placement",
            *container(1)["args"],
            *(f"--token-file={path}", f"--url={service_url}", f"--bind={self.addresses[pod]}"),
            f"--kubeconfig={self._kubeconfig('alone')}",
            pod=pod,
            PLACEMENT_PROBES=probes,
        )
        for probe in ("livenessProbe", "readinessProbe"):
            url = f"http://{probes}{container(1)[probe]['httpGet']['path']}"
            wait_until(lambda url=url: answers(url))
        return process

    def _kubeconfig(self, account):
        path = f"/api/v1/namespaces/placement/serviceaccounts/{account}/token"
        token = self.call("POST", path, {"spec": {}})["status"]["token"]
        server = {"server": self.url, "certificate-authority": self._authority}
        return write_kubeconfig(self.folder / f"{account}-{secrets.token_hex(4)}", server, token)

    def _spawn(self, program, *arguments, pod=None, **env):
        """Start a program. In a `pod`, it has that host name, which is how replicas differ."""
        command = [program, *arguments]
        if pod:
            named = "/bin/sh", "-c", '/bin/hostname "$0" && exec "$@"', pod
            command = [shutil.which("unshare"), "--map-root-user", "--uts", *named, *command]
        with (self.folder / f"{program.name}.log").open("a") as log:
            process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=env)
        self.callback(kill, process)
        return process


def kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()
    process.wait()


def write_kubeconfig(path, cluster, token):
    if cluster["server"].startswith("http:"):  # or the system's certificates would be loaded
        cluster = cluster | {"insecure-skip-tls-verify": True}
    parts = {"cluster": cluster, "user": {"token": token}, "context": {"cluster": "a", "user": "a"}}
    config = {f"{kind}s": [{"name": "a", kind: each}] for kind, each in parts.items()}
    path.write_text(yaml.safe_dump(config | {"current-context": "a"}))
    return str(path)
