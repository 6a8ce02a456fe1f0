spec:
  containers:
    - name: kube-apiserver
      startupProbe: { initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 240 }
