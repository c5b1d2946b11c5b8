apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml]
# The generated name holds a hash of the file, so a changed setting rolls the pods.
configMapGenerator:
  - name: streamthresh
    files: [settings.toml]
