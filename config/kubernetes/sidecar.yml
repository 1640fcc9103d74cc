# An application with the gateway beside it. Needs Kubernetes 1.29 or later.
# Set the two images and --bootstrap; docs/deployment.md explains the rest.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dqgate-plugins
data:
  users.yml: |
    name: adult-users
    pluginClass: io.conduktor.gateway.interceptor.safeguard.DataQualityProducerPlugin
    priority: 100
    config:
      statement: SELECT * FROM users WHERE age > 18
      action: BLOCK_ONLY_INVALID_RECORDS
      deadLetterTopic: users-dlq
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: signup
spec:
  replicas: 2
  selector:
    matchLabels: {app: signup}
  template:
    metadata:
      labels: {app: signup}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8888"
    spec:
      # Shared by the application's last flush and then the gateway's requests in flight.
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: dqgate
          image: registry.example.com/dqgate:0.1.0
          # This makes it a sidecar: the application starts once the startup probe has passed,
          # and the gateway is stopped only after the application has exited.
          restartPolicy: Always
          args:
            - run
            - --bootstrap=kafka:9092
            - --plugins=/etc/dqgate/plugins
            - --bind=127.0.0.1
            - --port=6969
            - --http-bind=0.0.0.0
            - --http-port=8888
          ports:
            - {name: dqgate-http, containerPort: 8888}
          startupProbe:
            httpGet: {path: /health/ready, port: 8888}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /health/ready, port: 8888}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health/live, port: 8888}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath: a file mounted that way never follows the ConfigMap.
            - {name: dqgate-plugins, mountPath: /etc/dqgate/plugins, readOnly: true}
            - {name: dqgate-tmp, mountPath: /tmp}
      containers:
        - name: signup
          image: registry.example.com/signup:1.0.0
          env:
            - {name: KAFKA_BOOTSTRAP_SERVERS, value: "127.0.0.1:6969"}
      volumes:
        - name: dqgate-plugins
          configMap: {name: dqgate-plugins}
        - name: dqgate-tmp
          emptyDir: {}
