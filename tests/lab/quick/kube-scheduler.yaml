spec:
  containers:
    - name: kube-scheduler
      startupProbe: { initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 240 }
