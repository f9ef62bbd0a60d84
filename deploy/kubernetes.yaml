# Three nodes on an existing MySQL and Redis. Set the image to where you pushed it, and make the secret first:
#   kubectl create secret generic weir --from-literal=DB_PASSWORD=... \
#     --from-literal=JWT_SECRET=$(openssl rand -hex 32) --from-literal=WEIR_ADMIN_KEY=$(openssl rand -hex 32)
apiVersion: v1
kind: ConfigMap
metadata: {name: weir}
data:
  weir.yaml: |
    database: mysql://weir:${DB_PASSWORD}@mysql:3306/weir
    redis: redis://redis:6379
    shutdown: {delay: 10s, grace: 15s}
    log: {format: json}
    auth: {secret: "${JWT_SECRET}"}
    links: {listen: ":8080", base_url: "https://s.example.com"}
    gateway: {listen: ":8081"}
    push: {listen: ":8082"}
    admin: {listen: ":8090", key: "${WEIR_ADMIN_KEY}"}
    diagnostics: {listen: ":6060"}
    # trusted_proxies: the range of your ingress, so that Weir sees clients' addresses
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: weir}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: weir}
  template:
    metadata:
      labels: {app: weir}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "6060"}
    spec:
      terminationGracePeriodSeconds: 30 # shutdown.delay, shutdown.grace and 5 s to flush
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weir
          image: weir:latest
          args: [serve, --config, /etc/weir/weir.yaml]
          envFrom:
            - secretRef: {name: weir}
          env:
            - {name: GOMEMLIMIT, value: 900MiB}
          ports:
            - {name: links, containerPort: 8080}
            - {name: gateway, containerPort: 8081}
            - {name: push, containerPort: 8082}
            - {name: admin, containerPort: 8090}
            - {name: diagnostics, containerPort: 6060}
          startupProbe: # leaves time for a migration
            httpGet: {path: /healthz, port: diagnostics}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: diagnostics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: diagnostics}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/weir} # no subPath, which would never be updated
            - {name: data, mountPath: /var/lib/weir}
      volumes:
        - name: config
          configMap: {name: weir}
        - name: data
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: weir}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: weir}
---
apiVersion: v1
kind: Service
metadata: {name: weir}
spec:
  selector: {app: weir}
  ports:
    - {name: links, port: 8080}
    - {name: gateway, port: 8081}
    - {name: push, port: 8082}
---
# Apart from the public ports, so that exposing those never exposes this.
apiVersion: v1
kind: Service
metadata: {name: weir-admin}
spec:
  selector: {app: weir}
  ports:
    - {name: admin, port: 8090}
