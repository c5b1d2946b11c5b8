# Lets Prometheus find every pod, also one that is not ready.
apiVersion: v1
kind: Service
metadata:
  name: streamthresh
  labels: {app.kubernetes.io/name: streamthresh}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamthresh}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
