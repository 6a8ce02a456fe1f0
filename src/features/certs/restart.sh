# shellcheck shell=sh
# Restarts the components that read their certificates only once, with step-out.sh's variables. The kubelet starts each
# again as soon as it has exited. etcd reads its own for every new connection.

for component in kube-apiserver kube-controller-manager kube-scheduler; do
  [ $component != kube-apiserver ] || hand_over_the_address
  end_component $component "$api_server"
  doing "waiting for $component to start"
  until [ -n "$(processes $component)" ]; do sleep 1; done
done
step_in
