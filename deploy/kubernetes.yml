# Two Sluice processes of two workers each, from a secured cluster into S3. Set the image and the addresses, and create
# the secret "sluice" with KAFKA_PASSWORD, CONSOLE_TOKEN and, unless the pods have a role, the AWS_ keys.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice
data:
  sluice.json: |
    {
      "kafka": {
        "brokers": ["kafka.example.com:9093"],
        "ssl": true,
        "sasl": { "mechanism": "SCRAM-SHA-512", "username": "sluice", "password": "${KAFKA_PASSWORD}" }
      },
      "schemaRegistry": { "url": "https://registry.example.com" },
      "store": { "url": "s3://example-lake/events", "region": "eu-west-1" },
      "workers": 2,
      "bufferMemory": "512MiB",
      "shutdownTimeout": "25s",
      "http": { "port": 9464, "host": "0.0.0.0", "token": "${CONSOLE_TOKEN}" },
      "datasets": [{ "name": "{topic}", "topicPattern": "events\\..*" }]
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
spec:
  replicas: 2
  # A new pod may inherit a parked dataset and stay unready. The old one goes first, so a fix can always roll out.
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: sluice }
  template:
    metadata:
      labels: { app.kubernetes.io/name: sluice }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Longer than shutdownTimeout.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: sluice
          image: registry.example.com/sluice:0.1.0
          envFrom:
            - secretRef: { name: sluice }
          ports:
            - { name: http, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/sluice, readOnly: true }
            # Rows of tables with many partitions wait here until their batch ends.
            - { name: spill, mountPath: /tmp }
      volumes:
        - name: spill
          emptyDir: {}
        - name: config
          configMap: { name: sluice }
---
apiVersion: v1
kind: Service
metadata:
  name: sluice
  labels: { app.kubernetes.io/name: sluice }
spec:
  selector: { app.kubernetes.io/name: sluice }
  # The metrics and the console matter most when a pod is not ready.
  publishNotReadyAddresses: true
  ports:
    - { name: http, port: 9464, targetPort: http }
