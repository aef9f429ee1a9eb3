"""The extender, which lets kube-scheduler bind a pod only where its kubelet will admit it.

It is a client of the service and of the Kubernetes API, and keeps no files. Read it in this order:

- `command` parses the options of `placement kube-extender`.
- `pods` says what a pod needs, and `nodes` on which nodes that must be aligned.
- `server` listens, and `verbs` answers kube-scheduler, in the `words` of Kubernetes.
- `judging` says which nodes fit, and `verdicts` spares it most calls.
- `claims` decides when to claim, adopt and release, and `ledger` does it.
- `takeover` moves the cluster's claims over from the names that it had before.
- `controller` watches the pods, and keeps the claims and the `roster` in line with them.
- `standing` says whether claims can be made now, and `lease` whether this extender leads.
- `preemption` chooses victims, by a node's `totals` and the disruption `budgets`.
- `waiting` wakes pending pods once they would fit.
- `cluster` holds the calls to the Kubernetes API, over a `connection`.
"""
