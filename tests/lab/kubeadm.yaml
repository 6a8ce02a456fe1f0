apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
certificateKey: "@KEY@"
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: "@VERSION@"
controlPlaneEndpoint: 10.77.0.1:6443
# @MORE@
networking:
  podSubnet: 10.244.0.0/16
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
syncFrequency: "@SYNC@"
oomScoreAdj: 0
# Every node sees this machine's disk, so its fill level says nothing about a node.
imageGCHighThresholdPercent: 100
evictionHard: { nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%" }
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack:
  maxPerCore: 0 # the table's size belongs to this machine's kernel
