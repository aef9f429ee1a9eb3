# A second kube-scheduler, for pods with `schedulerName: placement`, and the extender beside it.
apiVersion: v1
kind: ConfigMap
metadata: {name: placement-scheduler, namespace: placement}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection: {leaderElect: false}
    profiles:
      - schedulerName: placement
        # It chooses victims by a node's totals, and so evicts for pods that the extender refuses.
        plugins: {postFilter: {disabled: [{name: DefaultPreemption}]}}
    # With a sample of the nodes, a pod could stay pending although one of the others fits.
    percentageOfNodesToScore: 100
    extenders:
      - urlPrefix: http://127.0.0.1:8779
        filterVerb: filter
        bindVerb: bind
        nodeCacheCapable: true
        # To rank nodes by the service's default strategy too:
        # prioritizeVerb: prioritize
        # weight: 1
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: placement-scheduler, namespace: placement}
spec:
  # One at a time, since the extender keeps each node's claims and bindings in order.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: placement-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: placement-scheduler}
    spec:
      serviceAccountName: placement-scheduler
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kube-scheduler
          image: kube-scheduler
          command: [kube-scheduler, --config=/etc/scheduler/config.yaml, --secure-port=0]
          env: [{name: GOGC, value: "400"}]  # filtering every node makes much garbage
          resources:
            requests: {cpu: 200m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts: [{name: config, mountPath: /etc/scheduler, readOnly: true}]
        - name: extender
          image: fleet-placement
          args:
            - kube-extender
            - --token-file=/etc/placement/token
            - --sample=100
            - --resource=nvidia.com/gpu=PGPU
          env:
            - name: PLACEMENT_URL
              valueFrom:
                secretKeyRef: {name: placement-extender, key: url}
          resources:
            requests: {cpu: 200m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts: [{name: token, mountPath: /etc/placement, readOnly: true}]
      volumes:
        - {name: config, configMap: {name: placement-scheduler}}
        - {name: token, secret: {secretName: placement-extender}}
