# It needs a Temporal, a Postgres, and the Secret `towpath`, which is not here:
#   kubectl create secret generic towpath --from-literal TOWPATH_DATABASE_URL=... --from-literal ANTHROPIC_API_KEY=...
apiVersion: v1
kind: ConfigMap
metadata: {name: towpath}
data:
  TEMPORAL_ADDRESS: temporal-frontend:7233
  TEMPORAL_NAMESPACE: default
  TOWPATH_DRAIN_SECONDS: "120"
  # Apply migrate.yaml first.
  TOWPATH_MIGRATE: "false"
  # Commands share the pod's address, so no NetworkPolicy could keep them from Temporal and Postgres. This does.
  TOWPATH_NETWORK: packages
  # A pod's disk goes with it, so files that steps store need a bucket:
  # TOWPATH_STORES: '{"default": "s3://BUCKET/towpath"}'
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: towpath-worker}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels {app: towpath-worker}
  template:
    metadata:
      labels: *labels
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # Longer than TOWPATH_DRAIN_SECONDS, so that a model call under way is recorded and not paid twice.
      terminationGracePeriodSeconds: 135
      automountServiceAccountToken: false
      # The sandbox mounts a /proc of its own, which takes an unmasked one, which takes a user namespace.
      hostUsers: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: worker
          image: towpath-worker
          envFrom:
            - configMapRef: {name: towpath}
            - secretRef: {name: towpath}
          ports:
            - {name: health, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          startupProbe: {httpGet: {path: /ready, port: health}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {httpGet: {path: /ready, port: health}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /live, port: health}, timeoutSeconds: 5, failureThreshold: 6}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            procMount: Unmasked
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: home, mountPath: /var/lib/towpath-home}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /run/temporal-tls, readOnly: true}
      volumes:
        - {name: home, emptyDir: {sizeLimit: 50Gi}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: temporal-tls, optional: true}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: towpath-worker}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: towpath-worker}
---
# Nothing but a metrics scraper has a reason to call a worker.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: towpath-worker}
spec:
  podSelector:
    matchLabels: {app: towpath-worker}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
