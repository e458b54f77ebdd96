//! Running the selected policies on a workload: every mutation in order, and then every validation.

use rayprism_api::guest::Fault;
use rayprism_api::policy::{Action, Mutation, PolicyGuest};
use rayprism_api::quantity::Resources;
use rayprism_api::text::{self, keep_start};
use rayprism_api::{Json, Kind, Meta, RayJob, Violation};
use serde_json::json;

use super::edit::Edit;
use super::failure::{FIELD_BYTES, MESSAGE_BYTES, PolicyFailure};
use super::hold::Hold;
use super::looked_up::LookedUp;
use super::mutation;
use super::selection::{Policy, PolicyState, Selection};
use super::stage::{Namespace, Stage};
use super::workload::Workload;
use crate::actions::Actions;
use crate::cause::CauseKind;
use crate::config::Config;
use crate::lookups::LookUp;

/// What the policies have made of a workload.
#[derive(Clone, Debug)]
pub struct Review {
    /// The workload after every mutation.
    pub workload: Workload,
    pub mutations: Vec<Mutation>,
    pub policy_failures: Vec<PolicyFailure>,
    /// Whether a fault has cost a mutation that is required, so that the validations saw the wrong workload.
    lacks_mutation: bool,
    /// What the Pods of each of the workload's templates can hold.
    pub(crate) template_resources: Vec<Resources>,
    pub(super) looked_up: LookedUp,
}

/// A review under way.
struct Reviewer<'a> {
    config: &'a Config,
    look_up: LookUp<'a>,
    looked_up: LookedUp,
    /// The workload as it came.
    original: &'a Stage,
    /// The workload after the mutations so far, if they have changed it.
    mutated: Option<Stage>,
    /// Each edit so far, with how it is reported.
    edits: Vec<(Edit, Mutation)>,
    policy_failures: Vec<PolicyFailure>,
}

pub fn review(workload: Workload, selection: &Selection, config: &Config, look_up: LookUp) -> Review {
    let original = match Stage::new(&workload, &selection.namespace, config) {
        Ok(stage) => stage,
        Err(violation) => return Review::of_unreadable(workload, selection, &violation),
    };
    let mut reviewer = Reviewer {
        config,
        look_up,
        looked_up: LookedUp::default(),
        original: &original,
        mutated: None,
        edits: Vec::new(),
        policy_failures: Vec::new(),
    };

    let mut validators = Vec::new();
    for policy in selection.policies.iter() {
        let guest = match &policy.state {
            PolicyState::Ready(guest) => &**guest,
            PolicyState::Broken(cause) => {
                reviewer
                    .policy_failures
                    .push(PolicyFailure::of_fault(policy, Fault::Unavailable(cause.clone())));
                continue;
            }
            // The gate waits for an enforced policy to load, so this one only warns or audits.
            PolicyState::Loading => continue,
        };
        match reviewer.mutate(policy, guest) {
            Ok(()) if guest.descriptor().validates => validators.push((policy, guest)),
            Ok(()) => {}
            Err(fault) => reviewer.policy_failures.push(PolicyFailure::of_fault(policy, fault)),
        }
    }
    let lacks_mutation = reviewer
        .policy_failures
        .iter()
        .any(|failure| failure.blocks && failure.is_fault());

    for (policy, guest) in validators {
        reviewer.validate(policy, guest);
    }
    Review {
        workload: reviewer.stage().workload.clone(),
        template_resources: reviewer.stage().summary.template_resources(),
        mutations: reviewer.edits.into_iter().map(|(_, mutation)| mutation).collect(),
        policy_failures: reviewer.policy_failures,
        lacks_mutation,
        looked_up: reviewer.looked_up,
    }
}

/// Returns what is wrong with the guest's patch to the plainest of jobs. Its config is at fault then, and no job.
pub fn try_out(guest: &dyn PolicyGuest) -> Option<Violation> {
    if !guest.descriptor().mutates {
        return None;
    }
    let job = plainest_job();
    let namespace = Namespace {
        name: job.metadata.namespace.clone(),
        ..Namespace::default()
    };
    let config = Config::default();
    let stage = Stage::new(&Workload::of_job(&job, Vec::new()).ok()?, &namespace, &config).ok()?;
    let patch = guest.mutate(stage.subject()).ok()?.value;
    let violation = mutation::apply(&stage, &patch, &config).err()?;
    Some(Violation::new(
        "config",
        format!("it leads to a bad patch: {violation}"),
    ))
}

fn plainest_job() -> RayJob {
    let head = json!({"template": {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}});
    let spec = json!({
        "entrypoint": "true",
        "shutdownAfterJobFinishes": true,
        "rayClusterSpec": {"headGroupSpec": head},
    });
    let metadata = Meta {
        name: "config-check".to_owned(),
        namespace: "default".to_owned(),
        ..Meta::default()
    };
    let Kind { api_version, kind } = Kind::RAY_JOB;
    RayJob {
        api_version,
        kind,
        metadata,
        spec: Json::of(&spec),
        ..RayJob::default()
    }
}

impl Reviewer<'_> {
    fn stage(&self) -> &Stage {
        self.mutated.as_ref().unwrap_or(self.original)
    }

    /// Applies the policy's mutation, if it has one. After an error the workload is as it was.
    fn mutate(&mut self, policy: &Policy, guest: &dyn PolicyGuest) -> Result<(), Fault> {
        let before = self.stage();
        if !policy.is_enforced() || !guest.descriptor().mutates || !before.workload.is_mutable() {
            return Ok(());
        }
        let patch = policy.answers.mutate(guest, before)?;
        let bad_patch = |violation: Violation| Fault::BadPatch(keep_start(&violation.to_string(), MESSAGE_BYTES));
        let Some((after, edits)) = mutation::apply(before, &patch, self.config).map_err(bad_patch)? else {
            self.note_preempted_edits(policy, guest, &[]);
            return Ok(());
        };
        if let Some(violation) = raised_request(before, &after) {
            self.policy_failures
                .push(PolicyFailure::of_violation(policy, &violation, true));
            return Ok(());
        }
        self.mutated = Some(after);
        self.note_preempted_edits(policy, guest, &edits);
        for edit in edits {
            self.note_edit(policy, edit);
        }
        Ok(())
    }

    /// Finds the conflicts that an earlier policy wins. A policy that sets a field only where it is unset makes no edit
    /// after an earlier one has set it, so it is also asked what it would do to the workload as it came.
    fn note_preempted_edits(&mut self, policy: &Policy, guest: &dyn PolicyGuest, made: &[Edit]) {
        if self.edits.is_empty() {
            return;
        }
        let Ok(patch) = policy.answers.mutate(guest, self.original) else {
            return;
        };
        for wanted in mutation::edits_of(self.original, &patch) {
            if made.iter().any(|made| made.value == wanted.value) {
                continue;
            }
            for (earlier, mutation) in &mut self.edits {
                if earlier.field == wanted.field && earlier.value != wanted.value {
                    mutation.wins_over.clone_from(&policy.name);
                }
            }
        }
    }

    /// Records an edit, with the earlier policy whose value it replaces, if there is one.
    fn note_edit(&mut self, policy: &Policy, edit: Edit) {
        let is_replaced = |(earlier, mutation): &&(Edit, Mutation)| {
            edit.replaces && mutation.policy != policy.name && earlier.overlaps(&edit)
        };
        let replaced = self.edits.iter().rfind(is_replaced);
        let mutation = Mutation {
            policy: policy.name.clone(),
            field: keep_start(&self.stage().workload.authored_path(&edit.field).path, FIELD_BYTES),
            wins_over: replaced
                .map(|(_, mutation)| mutation.policy.clone())
                .unwrap_or_default(),
        };
        self.edits.push((edit, mutation));
    }

    fn validate(&mut self, policy: &Policy, guest: &dyn PolicyGuest) {
        let answer = if guest.descriptor().extensions.validates_with_lookups {
            let subject = self.stage().subject().clone();
            self.looked_up.validate((policy, guest), &subject, self.look_up)
        } else {
            policy.answers.validate(guest, self.stage())
        };
        let violations = match answer {
            Ok(violations) => violations,
            Err(fault) => {
                self.policy_failures.push(PolicyFailure::of_fault(policy, fault));
                return;
            }
        };
        for Violation { field, message } in violations {
            let field = self.stage().workload.authored_path(&field);
            let violation = Violation {
                field: field.path,
                message,
            };
            self.policy_failures
                .push(PolicyFailure::of_violation(policy, &violation, field.is_of_pods));
        }
    }
}

/// Kueue has reserved quota for what the manifest asks, and would not know that a mutation asks for more.
fn raised_request(before: &Stage, after: &Stage) -> Option<Violation> {
    if !before.workload.has_quota {
        return None;
    }
    let reserved = before.summary.requests();
    for (name, amount) in &after.summary.requests().0 {
        let reserved = reserved.0.get(name).copied().unwrap_or_default();
        if amount.exceeds(reserved) {
            let message = format!(
                "its mutation raises the requests for {name} from {reserved} to {amount}, past Kueue's quota. Ask for \
                 that much in the manifest"
            );
            return Some(Violation::new(after.workload.cluster_field, message));
        }
    }
    None
}

impl Review {
    /// No policy can be shown a workload whose Pods cannot be read, so each denies it.
    fn of_unreadable(workload: Workload, selection: &Selection, violation: &Violation) -> Self {
        let policy_failures = selection
            .policies
            .iter()
            .map(|policy| PolicyFailure::of_violation(policy, violation, true));
        Self {
            workload,
            mutations: Vec::new(),
            policy_failures: policy_failures.collect(),
            lacks_mutation: false,
            template_resources: Vec::new(),
            looked_up: LookedUp::default(),
        }
    }

    pub(super) fn has_blocking_fault(&self) -> bool {
        self.policy_failures
            .iter()
            .any(|failure| failure.blocks && failure.is_fault())
    }

    /// Says whether the work may go ahead.
    pub(super) fn permission(&self) -> Result<(), Hold> {
        self.permission_considering(|_| true)
    }

    /// Says whether the work may go ahead, going only by the failures for which `counts` is true.
    pub(crate) fn permission_considering(&self, counts: impl Fn(&PolicyFailure) -> bool) -> Result<(), Hold> {
        let blocking = self
            .policy_failures
            .iter()
            .filter(|failure| failure.blocks && counts(failure));
        // A broken policy may be mended and a deleted one may not come back, so these two only make the work wait.
        let (waits, denials): (Vec<_>, Vec<_>) = blocking.partition(|failure| failure.is_fault() || failure.is_deleted);

        if !denials.is_empty() && !self.lacks_mutation {
            let mut policies: Vec<_> = denials.iter().map(|failure| failure.policy.clone()).collect();
            policies.dedup();
            return Err(Hold::Denied {
                cause: CauseKind::DeniedByPolicy.because(describe(&denials)),
                policies,
            });
        }
        let Some(first) = waits.first() else { return Ok(()) };
        let cause = if first.is_deleted {
            CauseKind::PolicyBeingReplaced.because(format!(
                "Waiting, because a deleted policy stays in force for a moment, in case it is being replaced. {first}"
            ))
        } else {
            CauseKind::PolicyFault.because(format!("Waiting, because a policy is broken. {first}"))
        };
        Err(Hold::Unavailable(cause))
    }

    /// Records the violations of the policies whose action is `Warn`, and the conflicts between mutations.
    pub(super) fn warn_author(&self, actions: &mut Actions) {
        let is_warning = |failure: &&PolicyFailure| failure.action == Action::Warn && !failure.is_fault();
        let warnings: Vec<_> = self.policy_failures.iter().filter(is_warning).collect();
        if !warnings.is_empty() {
            actions.warn("PolicyWarning", describe(&warnings));
        }

        let conflicts: Vec<_> = self
            .mutations
            .iter()
            .filter(|mutation| !mutation.wins_over.is_empty())
            .collect();
        let message = match conflicts[..] {
            [] => return,
            [only] => only.to_string(),
            [first, ref others @ ..] => format!("{first}, and in {} more field(s)", others.len()),
        };
        actions.warn("PolicyConflict", message);
    }
}

fn describe(policy_failures: &[&PolicyFailure]) -> String {
    let all: Vec<_> = policy_failures.iter().map(ToString::to_string).collect();
    keep_start(&all.join("; "), text::MESSAGE_BYTES / 2)
}
