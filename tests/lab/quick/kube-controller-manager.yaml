spec:
  containers:
    - name: kube-controller-manager
      startupProbe: { initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 240 }
