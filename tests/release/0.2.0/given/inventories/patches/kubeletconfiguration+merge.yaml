maxPods: 200
