spec:
  containers:
    - name: etcd
      startupProbe: { initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 240 }
