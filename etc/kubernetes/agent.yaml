# The agent, on every Linux node. It reports the hardware, and what the kubelet has given to pods.
# It has no probe: it serves nothing, and the service shows a host as down if its agent stalls.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: placement-agent, namespace: placement}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: placement-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: placement-agent}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      # The addresses of the host's network cards tell apart two machines with one name.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # It does nothing, but its volume has the folder `pki` made where there is none to cover.
      initContainers:
        - name: folders
          image: fleet-placement
          args: [--version]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{name: pki, mountPath: /mnt, readOnly: true}]
      containers:
        - name: agent
          image: fleet-placement
          args:
            - agent
            - --hostname=$(NODE_NAME)
            - --token-file=/etc/placement/token
            - --whole-host  # pods are not bound by the limits of this container
            - --kubelet-dir=/var/lib/kubelet
            - --disk=/var/lib/kubelet
            - --interval=10
            - --ttl=90
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: PLACEMENT_URL
              valueFrom:
                secretKeyRef: {name: placement-agent, key: url}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            runAsUser: 0  # the kubelet's files are root's, with mode 0600
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # The whole folder, since the kubelet replaces its files. Without the propagation, this
            # container would keep other pods' volumes mounted.
            - name: kubelet
              mountPath: /var/lib/kubelet
              readOnly: true
              mountPropagation: HostToContainer
            # An empty folder covers each that has secrets or sockets, and so the volumes that are
            # mounted there later. Each must exist on the node, or the container cannot start.
            - {name: cover, mountPath: /var/lib/kubelet/pods, readOnly: true}
            - {name: cover, mountPath: /var/lib/kubelet/plugins, readOnly: true}
            - {name: cover, mountPath: /var/lib/kubelet/plugins_registry, readOnly: true}
            - {name: cover, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: cover, mountPath: /var/lib/kubelet/pki, readOnly: true}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
            - {name: token, mountPath: /etc/placement, readOnly: true}
      volumes:
        - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
        - {name: pki, hostPath: {path: /var/lib/kubelet/pki, type: DirectoryOrCreate}}
        - {name: cover, emptyDir: {}}
        - {name: machine-id, hostPath: {path: /etc/machine-id, type: File}}
        - {name: token, secret: {secretName: placement-agent}}
