# Needs the secret kiln-tokens; see docs/deploy.md.
apiVersion: v1
kind: Service
metadata:
  name: kiln
spec:
  selector: {app.kubernetes.io/name: kiln}
  ports:
    - {name: http, port: 9490}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kiln
spec:
  serviceName: kiln
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: kiln}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kiln}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        fsGroup: 9490
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: kiln
          image: kiln:0.1.0
          args:
            - serve
            - --data=/data/kiln
            - --listen=0.0.0.0:9490
            - --tokens=/etc/kiln/tokens
            - --rules=/usr/local/share/kiln/alerts.yml
          ports:
            - {name: http, containerPort: 9490}
          # Kiln sizes its tiers by the limit on memory. Without the GPU, it computes on the CPU.
          resources:
            requests: {cpu: "4"}
            limits: {memory: 32Gi, nvidia.com/gpu: 1}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tokens, mountPath: /etc/kiln, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tokens, secret: {secretName: kiln-tokens, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 500Gi}
