# Needs the secret kiln-agent; see docs/deploy.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kiln-agent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: kiln-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kiln-agent}
    spec:
      # NVIDIA's GPU Operator provides both.
      nodeSelector: {nvidia.com/gpu.present: "true"}
      runtimeClassName: nvidia
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      hostPID: true  # To tell whose process is on a card.
      containers:
        - name: agent
          image: kiln:0.1.0
          args:
            - agent
            - --url=http://kiln:9490
            - --token-file=/etc/kiln/token
            - --label=Hostname=$(NODE_NAME)
            - --host-root=/host
            - --spool=/spool
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # Shows every card, and takes none from the scheduler.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          resources:
            requests: {cpu: 100m}
            limits: {memory: 256Mi}
          securityContext:
            runAsUser: 0  # Only root can list the pods' logs, whose names tell the owners.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: proc, mountPath: /host/proc, readOnly: true}
            - {name: logs, mountPath: /host/var/log, readOnly: true}
            - {name: spool, mountPath: /spool}
            - {name: token, mountPath: /etc/kiln, readOnly: true}
      volumes:
        - {name: proc, hostPath: {path: /proc}}
        - {name: logs, hostPath: {path: /var/log}}
        - {name: spool, hostPath: {path: /var/lib/kiln-agent, type: DirectoryOrCreate}}
        - {name: token, secret: {secretName: kiln-agent, defaultMode: 0400}}
