# One GPU a pod. The claim "streamthresh-encoder" is yours to make: it holds the folder that `train` wrote.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamthresh
spec:
  # A rollout must not wait for a spare GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: streamthresh
          image: streamthresh:cuda
          args: [run, --encoder=/encoder, --device=gpu, --compilation-cache=/tmp/jax]
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: encoder, mountPath: /encoder, readOnly: true}
      volumes:
        - name: encoder
          persistentVolumeClaim: {claimName: streamthresh-encoder, readOnly: true}
