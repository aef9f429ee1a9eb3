# The scheduler and the extender share a pod, and so a service account. The agent needs none.
apiVersion: v1
kind: Namespace
metadata:
  name: placement
  labels:
    pod-security.kubernetes.io/enforce: privileged  # for the agent's host paths and network
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: placement-scheduler, namespace: placement}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: placement-extender}
rules:
  # It patches only an annotation, to wake a pending pod.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  # Victims must make room in a node's totals, and spare disruption budgets.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  # The uid of this namespace names the cluster.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  # Events tell which claims of `kubernetes:default` are those of this cluster's deleted pods.
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: placement-extender}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: placement-extender}
subjects: [{kind: ServiceAccount, name: placement-scheduler, namespace: placement}]
---
# kube-scheduler renews the lease, and the extender reads it. system:kube-scheduler may create it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: placement-lease, namespace: placement}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [placement-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: placement-lease, namespace: placement}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: placement-lease}
subjects: [{kind: ServiceAccount, name: placement-scheduler, namespace: placement}]
---
# These two are what any kube-scheduler needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: placement-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects: [{kind: ServiceAccount, name: placement-scheduler, namespace: placement}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: placement-volume-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects: [{kind: ServiceAccount, name: placement-scheduler, namespace: placement}]
