"""As much of the Kubernetes API server as the extender calls, for tests without the real one."""

import copy
import json
import threading
import uuid

from werkzeug import Request, Response

from tests.support.calls.api import uuid_of


class ApiServer:
    """`faults` has what becomes of the next bindings: "refused", or "answer lost".

    `events` has the objects that events name. If it is None, they may not be read.
    `frozen` has the names of the pods that may not be patched.
    """

    def __init__(self):
        self.uid, self.events = str(uuid.uuid4()), []
        self.pods, self.faults, self.is_watched = {}, [], False
        self.frozen, self.nodes, self.budgets, self.lease = set(), {}, [], None
        self._events, self._oldest, self._changed = [], 0, threading.Condition()

    def add(self, name, spec, qos="Guaranteed", **metadata):
        metadata |= {"name": name, "namespace": "project", "uid": uuid_of(name)}
        for each in spec["containers"]:
            each["resources"].setdefault("requests", each["resources"]["limits"])
        self.pods[name] = {"metadata": metadata, "spec": spec, "status": {"qosClass": qos}}
        self._announce("ADDED", self.pods[name])
        return self.pods[name]

    def change(self, name, **parts):
        """Set some keys of the pod's `metadata`, `spec` or `status`."""
        for part, keys in parts.items():
            self.pods[name][part] |= keys
        self._announce("MODIFIED", self.pods[name])

    def delete(self, name, *, is_seen=True):
        pod = self.pods.pop(name)
        self.events.append(pod["metadata"])
        if is_seen:
            self._announce("DELETED", pod)

    def break_watches(self):
        with self._changed:
            self._oldest += 1
            self._changed.notify_all()

    def _announce(self, kind, pod):
        with self._changed:
            pod["metadata"]["resourceVersion"] = str(len(self._events) + 1)
            self._events.append({"type": kind, "object": copy.deepcopy(pod)})
            self._changed.notify_all()

    @Request.application
    def __call__(self, request):
        *_, before, last = request.path.split("/")
        if request.args.get("watch"):
            return Response(self._watch(int(request.args["resourceVersion"]), self._oldest))
        if last == "pods":
            metadata = {"resourceVersion": str(len(self._events))}
            fields = request.args.get("fieldSelector", "")
            node = fields.partition("spec.nodeName=")[2]
            pods = [
                each
                for each in list(self.pods.values())
                if not (fields and "phase" in each["status"])
                and node in ("", each["spec"].get("nodeName"))
            ]
            return _json({"metadata": metadata, "items": pods})
        if before == "nodes":
            return _json({"status": {"allocatable": self.nodes[last]}})
        if last == "poddisruptionbudgets":
            return _json({"items": self.budgets})
        if before == "leases":
            return _failure(403) if self.lease is None else _json({"spec": self.lease})
        if last == "kube-system":
            return _json({"metadata": {"uid": self.uid}})
        if last == "events":
            items = [{"metadata": each, "involvedObject": each} for each in self.events or ()]
            return _failure(403) if self.events is None else _json({"items": items})
        if not (pod := self.pods.get(before if last == "binding" else last)):
            return _failure(404)
        if last == "binding":
            fault = self.faults.pop(0) if self.faults else None
            if fault == "refused" or pod["spec"].get("nodeName"):
                return _failure(409)
            pod["spec"]["nodeName"] = request.json["target"]["name"]
            self._announce("MODIFIED", pod)
            return _failure(504) if fault else _json({"status": "Success"}, 201)
        if request.method == "PATCH":
            if last in self.frozen:
                return _failure(422)
            pod["metadata"] |= request.json["metadata"]
        return _json(pod)

    def _watch(self, version, oldest):
        self.is_watched = True
        while True:
            with self._changed:
                while oldest == self._oldest and version == len(self._events):
                    self._changed.wait()
            if oldest != self._oldest:
                yield json.dumps({"type": "ERROR", "object": {"code": 410, "message": "too old"}})
                return
            yield json.dumps(self._events[version], ensure_ascii=False) + "\n"
            version += 1


def _json(body, status=200):
    return Response(json.dumps(body), status, content_type="application/json")


def _failure(status):
    return _json({"kind": "Status", "code": status, "message": f"status {status}"}, status)
