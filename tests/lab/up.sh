# shellcheck shell=bash
# Starts the lab. Each program logs to $STATE/NAME.log.

# nsenter, not `ip netns exec`: that remounts /sys, which hides the cgroups from the kubelet.
inside() { nsenter --net=/run/netns/"$NETNS" "$@"; }

lab_ctr() { ctr -a "$STATE/containerd.sock" -n k8s.io "$@"; }

start() {
  setsid nsenter --net=/run/netns/"$NETNS" "$@" </dev/null >"$STATE/$1.log" 2>&1 &
  # Or the shell would report each program as killed when the lab stops.
  disown
}

await() {
  local what=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "$what did not come up; the end of the logs:"$'\n'"$(tail -n 5 "$STATE"/*.log)"
    sleep 0.3
  done
}

write_configs() {
  local token template user
  token=$(openssl rand -hex 16)
  openssl genrsa -out "$STATE/sa.key" 2048 2>/dev/null
  for template in "$HERE"/config/*; do
    sed -e "s|@STATE@|$STATE|g; s|@LAB@|$LAB|g; s|@NODE_IP@|$NODE_IP|g" \
      -e "s|@TOKEN@|$token|g; s|@PAUSE_IMAGE@|$PAUSE_IMAGE|g" "$template" >"$STATE/${template##*/}"
  done
  # The audit log tells these apart.
  for user in admin counted recorded; do
    echo "$user-$token,$user,$user,system:masters" >>"$STATE/tokens.csv"
    sed "s|@USER@|$user|" "$STATE/kubeconfig" >"$STATE/$user.kubeconfig"
  done
  mv "$STATE/admin.kubeconfig" "$KUBECONFIG"
  mkdir "$STATE/cni"
  mv "$STATE/cni.conflist" "$STATE/cni/"
}

start_network() {
  ip netns add "$NETNS"
  ip -n "$NETNS" link set lo up
  ip -n "$NETNS" link add cni0 type bridge
  # A bridge with no address of its own takes one from its ports, and would change it as Pods come and go.
  ip -n "$NETNS" link set cni0 address 02:00:0a:58:00:01
  ip -n "$NETNS" addr add "$NODE_IP/16" dev cni0
  ip -n "$NETNS" link set cni0 up
  ip -n "$NETNS" route add 10.96.0.0/16 dev cni0
  inside sysctl -qw net.ipv4.ip_forward=1
}

start_api_server() {
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir="$STATE/certs" \
    --advertise-address="$NODE_IP" --service-cluster-ip-range=10.96.0.0/16 --authorization-mode=RBAC \
    --token-auth-file="$STATE/tokens.csv" --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file="$STATE/sa.key" --service-account-signing-key-file="$STATE/sa.key" \
    --kubelet-preferred-address-types=InternalIP --allow-privileged \
    --audit-policy-file="$STATE/audit.yaml" --audit-log-path="$STATE/audit.jsonl" --audit-log-maxsize=10000
  await "the API server" inside kubectl get --raw /readyz
}

api_port_is_free() { [[ -z $(inside ss -Hltn 'sport = :6443') ]]; }

lab_restart_api() {
  kill_program kube-apiserver
  # A killed program holds its port until its last thread has gone.
  await "the API server's port" api_port_is_free
  start_api_server
}

start_control_plane() {
  start etcd --data-dir "$STATE/etcd" --unsafe-no-fsync
  start_api_server
  start kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
    --service-account-private-key-file="$STATE/sa.key" --root-ca-file="$STATE/certs/apiserver.crt" \
    --kube-api-qps=500 --kube-api-burst=1000
  await "the controller manager" inside kubectl get serviceaccount default
}

import_images() {
  local archive tag known
  known=$(lab_ctr images ls -q)
  for archive in "$IMAGES"/*.tar; do
    tag=$(tar -xOf "$archive" manifest.json | grep -oP '"RepoTags":\["\K[^"]+')
    grep -qxF "$tag" <<<"$known" || lab_ctr images import "$archive" >/dev/null
  done
}

# By default all Pods together get as much of a busy machine as one thread of a compiler does, and a head that starts
# on that little gives up on its own agents. This gives them four threads' worth, under cgroup v1 or v2.
weigh_pods() {
  if [[ -d /sys/fs/cgroup/cpu ]]; then
    mkdir -p /sys/fs/cgroup/cpu/k8s.io
    echo 4096 >/sys/fs/cgroup/cpu/k8s.io/cpu.shares
  else
    mkdir -p /sys/fs/cgroup/k8s.io
    echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
    echo 400 >/sys/fs/cgroup/k8s.io/cpu.weight
  fi
}

start_node() {
  mkdir -p "$LAB/kubelet"
  weigh_pods
  start containerd --config "$STATE/containerd.toml"
  await containerd lab_ctr version
  import_images
  start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  start kubelet --config="$STATE/kubelet.yaml" --kubeconfig="$KUBECONFIG" --root-dir="$LAB/kubelet" \
    --cert-dir="$STATE/certs" --node-ip="$NODE_IP" --hostname-override=lab
  start kube-proxy --kubeconfig="$KUBECONFIG" --hostname-override=lab --cluster-cidr=10.88.0.0/16 \
    --conntrack-max-per-core=0
  start coredns -conf "$STATE/Corefile"
  await "the node" inside kubectl wait --for=condition=Ready node/lab --timeout=1s
}

# Every Pod's address and every Service's name then lead to whatever stands in for them, on this machine.
start_stand_in_network() {
  ip -n "$NETNS" route add local 10.88.0.0/16 dev lo
  start coredns -conf "$STATE/Corefile.api-only"
}

lab_up() {
  lab_install
  lab_down
  say "starting the local cluster"
  mkdir -m 700 "$STATE"
  write_configs
  start_network
  start_control_plane
  if [[ ${1:-} == --api-only ]]; then start_stand_in_network; else start_node; fi
}
