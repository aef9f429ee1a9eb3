# A second kube-scheduler, for pods with `schedulerName: placement`, and the extender beside it.
apiVersion: v1
kind: ConfigMap
metadata: {name: placement-scheduler, namespace: placement}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceNamespace: placement
      resourceName: placement-scheduler
    profiles:
      - schedulerName: placement
    # With a sample of the nodes, a pod could stay pending although one of the others fits.
    percentageOfNodesToScore: 100
    extenders:
      - urlPrefix: http://127.0.0.1:8779
        filterVerb: filter
        # Without this, kube-scheduler evicts for pods that the extender then refuses.
        preemptVerb: preempt
        bindVerb: bind
        nodeCacheCapable: true
        httpTimeout: 20s  # since preempt waits for an extender that is taking over
        # To rank nodes by the service's default strategy too:
        # prioritizeVerb: prioritize
        # weight: 1
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: placement-scheduler, namespace: placement}
spec:
  # One pod leads, and the other stands by. The extender follows its kube-scheduler's lease.
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: placement-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: placement-scheduler}
    spec:
      serviceAccountName: placement-scheduler
      priorityClassName: system-cluster-critical
      affinity:
        podAntiAffinity:
          # Preferred, so that a cluster of one node can run and update both.
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: placement-scheduler}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kube-scheduler
          image: kube-scheduler
          command: [kube-scheduler, --config=/etc/scheduler/config.yaml, --secure-port=0]
          env: [{name: GOGC, value: "400"}]  # filtering every node makes much garbage
          # This is the extender's port. Without its extender, kube-scheduler must stop, and so
          # give up the lease. If it hangs itself, the lease runs out.
          livenessProbe:
            httpGet: {path: /livez, port: 8780}
            initialDelaySeconds: 15
            periodSeconds: 5
            timeoutSeconds: 5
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
            - --lease=placement/placement-scheduler
            - --sample=100
            - --resource=nvidia.com/gpu=PGPU
          env:
            - name: PLACEMENT_URL
              valueFrom:
                secretKeyRef: {name: placement-extender, key: url}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: PLACEMENT_PROBES, value: "$(POD_IP):8780"}
          ports: [{name: probes, containerPort: 8780}]
          # An outage of the service or of the API server fails neither of these.
          readinessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            initialDelaySeconds: 15
            timeoutSeconds: 5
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: placement-scheduler, namespace: placement}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: placement-scheduler}
