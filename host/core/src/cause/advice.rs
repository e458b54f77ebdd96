//! What a person can do about each kind of cause.

use super::CauseKind;

impl CauseKind {
    /// Returns the next step, unless the message already says all that is known.
    ///
    /// The caller fills in `{job}`, `{namespace}`, `{cluster}` and `{submitter}`.
    pub fn advice(self) -> Option<&'static str> {
        let advice = match self {
            Self::InvalidEdit => "Undo or correct that edit, and the job goes on.",
            Self::NoRoomForRecord => {
                "Make room in the job's annotations, or create it without `kubectl apply`, which copies the whole \
                 manifest into one."
            }
            Self::RecordTampered => {
                "Undo the edit, or have the record rebuilt: \
                 kubectl annotate -n {namespace} rayjob {job} rayprism.dev/attempt-"
            }

            Self::OperatorForbidden => {
                "Grant the operator's service account that right, as the chart does. The job then goes on."
            }
            Self::UnknownMode => {
                "Correct spec.submissionMode, or install the mode. `rayprism mode list` shows those that exist."
            }
            Self::ModeDisabled => "Choose another spec.submissionMode, or ask the owner of that SubmissionMode.",
            Self::ModeNotLoaded => {
                "See why with `rayprism mode list`. `rayprism mode rollback` brings back the revision before."
            }
            Self::RevisionUnavailable => {
                "Move the job to the mode's current revision: rayprism mode repin {job} -n {namespace}"
            }
            Self::ModeFault => {
                "The mode's guest is at fault. See `rayprism mode list` and `rayprism mode rollback`, and reproduce \
                 it with: rayprism mode capture {job} -n {namespace}"
            }
            Self::KindNotAllowed => {
                "Add that kind to spec.allowedKinds in the mode's SubmissionMode, or run `rayprism mode install` with \
                 --allow-kind. The job then goes on."
            }
            Self::DeniedByDeletedMode => {
                "Install that SubmissionMode again, or edit the job to have it validated under the present mode."
            }
            Self::DeniedByPolicy => {
                "Correct what the policy names, or ask its owner, and this goes on. To try a manifest first: \
                 kubectl apply --dry-run=server -f FILE"
            }
            Self::DeniedByDeletedPolicy => {
                "Create that RayPolicy again, or edit this in any way to have the present policies review it."
            }
            Self::PolicyBeingReplaced => {
                "Wait half a minute. It goes on then, unless a policy of that name is back and refuses it."
            }
            Self::PolicyFault => {
                "Tell that policy's owner. `rayprism policy list` shows its state, and this goes on once it works."
            }
            Self::HeldBySupervisor => "The job starts once that policy lets it. Its message says what it waits for.",
            Self::RetryDelayed => "Wait until then. Nothing runs meanwhile.",
            Self::EndedBySupervisor => {
                "That policy ended the attempt, for the reason in the message. For the job's output: \
                 rayprism logs {job} -n {namespace}"
            }

            Self::QuotaExceeded | Self::PartialReplica => {
                "Free some of the namespace's quota or raise it, and the Pod follows: \
                 kubectl describe quota -n {namespace}"
            }
            Self::QuotaNeedsResources => {
                "The namespace's quota wants requests and limits on every container: \
                 kubectl describe quota -n {namespace}"
            }
            Self::MissingServiceAccount => {
                "Create that ServiceAccount in the namespace {namespace}, and the Pod follows."
            }
            Self::PodSecurity => {
                "Give the Pod templates the securityContext that the namespace's Pod Security level asks for."
            }
            Self::AdmissionWebhook => {
                "An admission webhook refuses the write, or is down: \
                 kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations"
            }
            Self::NamespaceTerminating => "The namespace {namespace} is being deleted. Create this in another.",
            Self::NameTaken => "Delete or rename that object, and the job goes on.",
            Self::ApiError => "The operator keeps trying, and goes on once the API server's objection is met.",
            Self::PodNotCreated => {
                "Kubernetes refuses it, most often for a quota. The events say why: \
                 kubectl describe -n {namespace} {submitter}"
            }

            Self::Unschedulable => {
                "No node fits the Pod. Add nodes, or lower its requests; check its nodeSelector and tolerations."
            }
            Self::ImagePull => {
                "Check the image's name and tag, and imagePullSecrets. A job must be created again to change them."
            }
            Self::MissingVolume => {
                "Create that Secret or ConfigMap, or correct the template, and create the job again."
            }
            Self::ContainerCannotStart => {
                "Create what the container refers to, or correct the template: \
                 kubectl describe pods -n {namespace} -l ray.io/cluster={cluster}"
            }
            Self::ContainerFailed => {
                "Read the container's log: \
                 kubectl logs -n {namespace} -l ray.io/cluster={cluster} --all-containers --prefix"
            }
            Self::PodTerminating => {
                "Check that Pod's node, and whoever owns its finalizers: kubectl describe pods -n {namespace}. Force \
                 the deletion only once it has surely stopped."
            }
            Self::HeldByFinalizers => {
                "Find out why the controller of those finalizers has not removed them: \
                 kubectl get events -n {namespace}"
            }

            Self::ClusterNotFound => {
                "Create that cluster in the namespace {namespace}, and the job goes on. To choose another, create \
                 the job again."
            }
            Self::ClusterSuspended => {
                "Resume it: \
                 kubectl patch -n {namespace} raycluster {cluster} --type=merge -p '{\"spec\":{\"suspend\":false}}'"
            }
            Self::NoHead => "Find out what became of the head: rayprism explain raycluster/{cluster} -n {namespace}",

            Self::RayUnreachable => {
                "The operator must reach the head Pod's dashboard port. Check the head's load and NetworkPolicies, \
                 or run it with --use-kubernetes-proxy."
            }
            Self::SubmitterFailed => "Read the submitter's log: kubectl logs -n {namespace} {submitter}",
            Self::JobIdTaken => {
                "Ray keeps an id for as long as its cluster lives. Choose another spec.jobId, or leave it out to get \
                 a new one each time."
            }
            Self::UnknownJobId => "Compare spec.jobId with `ray job list`. A correction takes effect at once.",
            Self::NoJobId => "Create the job again when someone is there to submit to it, or give them longer.",
            Self::LocalPathMissing => {
                "That path in spec.runtimeEnvYAML is read in the submitter's container, and not on the machine that \
                 applied the manifest. Put the code in the image or on a volume, or give the URL of a .zip file, and \
                 create the job again. The submitter's log: kubectl logs -n {namespace} {submitter}"
            }
            Self::LocalPathNotUploaded => {
                "Ray takes a local path in spec.runtimeEnvYAML only from a submitter, which uploads it from its own \
                 container. Give the URL of a .zip file, or choose a mode that has a submitter, and create the job \
                 again."
            }
            Self::RuntimeEnv => {
                "Ray could not build the environment in spec.runtimeEnvYAML. The end of the message has the cause."
            }
            Self::HeadLost => {
                "Find out why the head ended: kubectl get events -n {namespace}. Set backoffLimit to run such a job \
                 again."
            }
            Self::Application => "The job's own code failed. For all of its output: rayprism logs {job} -n {namespace}",

            Self::ServeConfigRejected => "Correct serveConfigV2. Serve keeps the config that it had.",
            Self::ServeConfigTakenBack => {
                "Correct serveConfigV2: any edit to its text is deployed. For the whole error: \
                 rayprism logs rayservice/{job} -n {namespace}"
            }
            Self::ServeDeployFailed | Self::ServeUnhealthy => {
                "Correct the application or its config. For the whole error: \
                 rayprism logs rayservice/{job} -n {namespace}"
            }
            Self::PromotionProbeFailed => {
                "Correct the application or the probe, or undo the edit. To see why it fails: \
                 rayprism logs rayservice/{job} -n {namespace}"
            }

            Self::Unknown
            | Self::InvalidSpec
            | Self::Loading
            | Self::PodFailed
            | Self::ClusterManagedElsewhere
            | Self::SeveralHeads
            | Self::RedisKeysInUse
            | Self::SubmissionRejected
            | Self::ServeNotReady
            | Self::GatewayNotReady => return None,
        };
        Some(advice)
    }
}
