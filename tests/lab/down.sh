# shellcheck shell=bash
# Stops the lab. Only processes in the lab's own network namespace, and its containers, are ended.

kill_program() {
  local id
  for id in $(ip netns pids "$NETNS"); do
    [[ $(cat "/proc/$id/comm" 2>/dev/null) == "$1" ]] || continue
    kill -9 "$id"
  done
}

remove_containers() {
  [[ -S $STATE/containerd.sock ]] && lab_ctr version &>/dev/null || return 0
  local id
  # The kubelet goes first, or it would start the containers again.
  kill_program kubelet
  for id in $(lab_ctr tasks ls -q); do lab_ctr tasks rm -f "$id" &>/dev/null || true; done
  for id in $(lab_ctr containers ls -q); do lab_ctr containers rm "$id" &>/dev/null || true; done
}

remove_network() {
  local pod_namespaces name
  # The Pods' own namespaces are those with a leg on the lab's bridge.
  pod_namespaces=$(ip -n "$NETNS" -o link show master cni0 | grep -oP 'link-netns \K\S+' || true)
  ip netns pids "$NETNS" | xargs -r kill -9 2>/dev/null || true
  sleep 0.5
  for name in $pod_namespaces $NETNS; do ip netns del "$name"; done
}

lab_down() {
  [[ ! /proc/self/ns/net -ef /run/netns/$NETNS ]] || die "start and stop the lab from outside it"
  if [[ -e /run/netns/$NETNS ]]; then
    remove_containers
    remove_network
  fi
  # Containers outlive a killed containerd; runc ends them and removes their cgroups.
  local task
  for task in "$STATE"/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    [[ ! -d $task ]] || runc --root /run/containerd/runc/k8s.io delete -f "${task##*/}" || true
  done
  awk -v state="$STATE/" -v kubelet="$LAB/kubelet" 'index($2, state) == 1 || index($2, kubelet) == 1 { print $2 }' \
    /proc/mounts | sort -r | xargs -r umount -l
  rm -rf "$STATE" "$LAB/kubelet"
}
