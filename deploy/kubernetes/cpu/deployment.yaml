# All state lives in Kafka, so a pod needs neither a disk nor a stable name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamthresh
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: streamthresh}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamthresh}
    spec:
      terminationGracePeriodSeconds: 15
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamthresh
          image: streamthresh:cpu
          args: [run]
          env:
            - name: STREAMTHRESH_CONFIG
              value: /etc/streamthresh/settings.toml
            - name: STREAMTHRESH_SASL_PASSWORD
              valueFrom:
                secretKeyRef: {name: streamthresh, key: sasl-password, optional: true}
          ports:
            - {name: metrics, containerPort: 9464}
          # The port opens once the encoder is compiled.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          # No CPU limit: throttling delays heartbeats, and a late one costs a rebalance.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/streamthresh, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: streamthresh}
        - name: tmp
          emptyDir: {}
