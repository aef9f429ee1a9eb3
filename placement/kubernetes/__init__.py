"""The extender, which lets kube-scheduler bind a pod only where its kubelet will admit it.

It is a client of the service and of the Kubernetes API, and keeps no files. Read it in this order:

- `command` parses the options of `placement kube-extender`.
- `pods` says what a pod needs, and `nodes` on which nodes that must be aligned.
- `server` answers kube-scheduler's filter, prioritize and bind.
- `claims` judges nodes, and claims, adopts and releases for pods.
- `takeover` moves the cluster's claims over from the names that it had before.
- `verdicts` spares most calls to judge nodes.
- `controller` watches the pods, and keeps the claims in line with them.
- `waiting` wakes pending pods once they would fit.
- `cluster` holds the calls to the Kubernetes API.
"""
