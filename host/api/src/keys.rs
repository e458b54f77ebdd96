//! Labels, annotations and finalizers. Those under `ray.io` are read by other tools, so they match KubeRay's.

// Labels and annotations that KubeRay has too.

/// On a cluster's children: the RayCluster's name.
pub const CLUSTER: &str = "ray.io/cluster";
/// On a Pod: `head`, `worker` or `redis-cleanup`.
pub const NODE_TYPE: &str = "ray.io/node-type";
/// On a Pod: its worker group's name, or [`HEAD_GROUP`].
pub const GROUP: &str = "ray.io/group";
/// On a Pod: its cluster's name and its node type, in one value.
pub const IDENTIFIER: &str = "ray.io/identifier";
/// On a child: the name of the resource that it was made for.
pub const ORIGIN_NAME: &str = "ray.io/originated-from-cr-name";
/// On a child: the kind of that resource.
pub const ORIGIN_KIND: &str = "ray.io/originated-from-crd";
/// On a job's children: the job's `submissionMode`.
pub const SUBMISSION_MODE: &str = "ray.io/job-submission-mode";
/// On a worker: its replica's number within the group.
pub const REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";
/// On a worker of a multi-host group: a name that its replica's Pods share.
pub const REPLICA_NAME: &str = "ray.io/worker-group-replica-name";
/// On a worker of a multi-host group: its number within the replica.
pub const HOST_INDEX: &str = "ray.io/replica-host-index";
/// On a RayService's Pod: whether requests may go to it. On the Service that sends them there: a name.
pub const SERVE: &str = "ray.io/serve";
/// On a RayJob: the name of the RayCronJob that created it.
pub const CRON_JOB: &str = "ray.io/cronjob-name";
/// On a workload: the queue in which Kueue admits it.
pub const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";
pub const APP_NAME: &str = "app.kubernetes.io/name";
pub const CREATED_BY: &str = "app.kubernetes.io/created-by";

/// On a RayCluster and its head: whether the head keeps its state in Redis.
pub const FT_ENABLED: &str = "ray.io/ft-enabled";
/// On a RayCluster and its head: the prefix of its keys in Redis.
pub const STORAGE_NAMESPACE: &str = "ray.io/external-storage-namespace";
/// On a RayCluster: how long its deletion waits for its keys in Redis to be removed.
pub const FT_DELETION_TIMEOUT: &str = "ray.io/gcs-ft-deletion-timeout";
/// On a RayCluster or a Pod template: `true` keeps the container's own command, which must then start Ray.
pub const OVERWRITE_COMMAND: &str = "ray.io/overwrite-container-cmd";
/// On a RayCluster: `true` asks for a Service in front of Serve's proxies.
pub const SERVE_SERVICE: &str = "ray.io/enable-serve-service";
/// On a head: a hash of the spec that it was made from.
pub const SPEC_HASH: &str = "ray.io/upgrade-strategy-recreate-hash";
/// On a head or on a RayService's cluster: who made its hash, and by which formula.
pub const OPERATOR_VERSION: &str = "ray.io/kuberay-version";
/// On a RayCluster: `true` means that a lost head is not replaced once the cluster has been ready.
pub const NO_PROVISIONED_HEAD_RESTART: &str = "ray.io/disable-provisioned-head-restart";
/// On a RayService's cluster: a hash of the spec that it was made from.
pub const SERVICE_CLUSTER_HASH: &str = "ray.io/hash-without-replicas-and-workers-to-delete";
/// On a RayService's cluster: how many worker groups that hash covers.
pub const WORKER_GROUP_COUNT: &str = "ray.io/num-worker-groups";
/// On a RayService: how long it may take to become ready for the first time.
pub const INITIALIZING_TIMEOUT: &str = "ray.io/initializing-timeout";
/// On a RayCronJob's job: the time for which it was created.
pub const SCHEDULED_AT: &str = "ray.io/cronjob-scheduled-timestamp";

// Keys of our own.

/// On a RayJob: the attempt record.
pub const ATTEMPT: &str = "rayprism.dev/attempt";
/// On a RayJob, a RayCluster or a RayService: the supervision record.
pub const SUPERVISION: &str = "rayprism.dev/supervision";
/// On a guest's object: which guest asked for it, and how long it lasts.
pub const PLANNED: &str = "rayprism.dev/planned";
/// On a RayCluster: a head that may have started is not replaced.
pub const HEAD_RUNS_ONCE: &str = "rayprism.dev/head-runs-once";
/// On a RayCluster, its Pods and its Secret: whether it asks for a token, where its spec does not say.
pub const AUTH: &str = "rayprism.dev/auth";
/// In the metadata of a job in Ray: the UID of the RayJob that it was submitted for.
pub const RAYJOB_UID: &str = "rayprism.dev/rayjob-uid";
/// On a guest's object or a Service: a hash of the form in which it was last applied.
pub const APPLIED: &str = "rayprism.dev/applied";
/// On a guest's object: what its Pods can hold, since the cache does not keep its template.
pub const RESOURCES: &str = "rayprism.dev/resources";
/// On the head of a RayCluster that a user wrote: what policies have changed in its Pods.
pub const MUTATIONS: &str = "rayprism.dev/mutations";
/// On a RayCluster or a RayService: the policies that have refused it.
pub const REFUSED_BY: &str = "rayprism.dev/refused-by";
/// As a label: the pool that a cluster is in, or that a Pod was made for. As a RayJob's annotation: the only pool that
/// it may take from, or `none`.
pub const POOL: &str = "rayprism.dev/pool";
/// On a pool's cluster: a hash of what the pool asked for.
pub const POOL_HASH: &str = "rayprism.dev/pool-hash";
/// On a pool's cluster: the versions of the Secrets and ConfigMaps that its Pods have read.
pub const POOL_INPUTS: &str = "rayprism.dev/pool-inputs";
/// On a pool's cluster: the life of its head in which Ray ran the warm-up job.
pub const WARMED_HEAD: &str = "rayprism.dev/warmed-head";
/// On a job's cluster that came from a pool: what its Pods still need.
pub const TAKEN: &str = "rayprism.dev/taken";
/// On a RayJob: `false` keeps the operator from saving its log anywhere.
pub const SAVE_LOGS: &str = "rayprism.dev/saveLogs";
/// On a RayJob: how long its cluster may be unable to start.
pub const FAIL_FAST_SECONDS: &str = "rayprism.dev/failFastSeconds";
/// A submitter's termination message, if its own log has all of the driver's.
pub const LOG_PRINTED: &str = "rayprism.dev/log-printed";
/// The scheduling gate of a head that runs once. It stays until the head is on record.
pub const UNRECORDED_HEAD: &str = "rayprism.dev/unrecorded-head";
/// On a RayService: `NewCluster` sends each edit of the Serve config through an upgrade.
pub const CONFIG_UPGRADE: &str = "rayprism.dev/configUpgrade";
/// On a RayService: a request that a new cluster must answer before it takes over.
pub const PROMOTION_PROBE: &str = "rayprism.dev/promotionProbe";
/// On a RayService: for how long after its deletion delay an old cluster may go on finishing requests.
pub const DRAIN_SECONDS: &str = "rayprism.dev/drainSeconds";
/// On a RayService: the port of its Gateway's listener.
pub const GATEWAY_PORT: &str = "rayprism.dev/gatewayPort";
/// On a RayService's cluster, or on its head: the Serve config that last ran there. Until one has run, it is the one
/// that Ray last accepted.
pub const SERVE_CONFIG: &str = "rayprism.dev/serve-config";
/// On a RayService's cluster: which edit of the Serve config has failed there, and why.
pub const TAKEN_BACK: &str = "rayprism.dev/taken-back";
/// On a RayService's cluster: a hash of the options that Serve's proxies start with.
pub const PROXY_OPTIONS_HASH: &str = "rayprism.dev/proxy-options-hash";
/// On a RayService's cluster: the ports that its Serve config chooses.
pub const SERVE_PORTS: &str = "rayprism.dev/serve-ports";
/// On a RayService's cluster: no client's request has ever been sent to it.
pub const UNUSED: &str = "rayprism.dev/unused";
/// On a RayService's cluster: the sizes that the service last asked for.
pub const SIZES: &str = "rayprism.dev/sizes";
/// On a RayService's cluster: Serve runs no proxy on its workers.
pub const NO_WORKER_PROXIES: &str = "rayprism.dev/no-worker-proxies";
/// On a cluster that its RayService no longer uses: when it is to be deleted, unless it still has requests.
pub const DELETE_AT: &str = "rayprism.dev/delete-at";
/// On a RayService's Services, Gateway and route: the form in which each was last written.
pub const APPLIED_FORM: &str = "rayprism.dev/applied-form";
/// The prefix of the annotations that only the host may set.
pub const HOST_PREFIX: &str = "rayprism.dev/";
/// The annotation in which `kubectl apply` keeps a copy of the manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The annotations that describe one workload alone, so that nothing which is made from it inherits them.
pub const RECORDS: [&str; 3] = [ATTEMPT, SUPERVISION, PLANNED];

/// Returns whether an annotation of ours is for a workload's author to set. Those that the host writes have a dash in
/// their names, but for the few that are listed here.
pub fn is_setting(annotation: &str) -> bool {
    let hosts_own = [APPLIED, AUTH, MUTATIONS, RESOURCES, SIZES, TAKEN, UNUSED];
    let Some(name) = annotation.strip_prefix(HOST_PREFIX) else {
        return false;
    };
    !name.contains('-') && !RECORDS.contains(&annotation) && !hosts_own.contains(&annotation)
}

// Finalizers.

pub const JOB_FINALIZER: &str = "ray.io/rayjob-finalizer";
pub const SERVICE_FINALIZER: &str = "ray.io/rayservice-finalizer";
/// On a RayCluster or a RayService, while a supervisor of it makes calls.
pub const CALLS_FINALIZER: &str = "rayprism.dev/calls";
pub const REDIS_FINALIZER: &str = "ray.io/gcs-ft-redis-cleanup-finalizer";

// Values.

/// The value of `spec.managedBy` that means this operator.
pub const OUR_MANAGER: &str = "ray.io/kuberay-operator";
/// The value of [`APP_NAME`] on what the operator creates.
pub const APP_NAME_VALUE: &str = "kuberay";
/// The value of [`CREATED_BY`] on what the operator creates.
pub const CREATED_BY_VALUE: &str = "kuberay-operator";
/// The head's value of [`GROUP`].
pub const HEAD_GROUP: &str = "headgroup";
