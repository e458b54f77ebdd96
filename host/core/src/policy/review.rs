//! Running the selected policies on a workload.

use std::sync::Arc;

use rayprism_api::guest::Fault;
use rayprism_api::policy::{Action, Mutation, PolicyGuest};
use rayprism_api::quantity::Resources;
use rayprism_api::text::keep_start;
use rayprism_api::{Json, Kind, Meta, RayJob, Violation};
use serde_json::json;

use super::edit::Edit;
use super::selection::Namespace;
use super::stage::Stage;
use super::{Policy, PolicyState, Selection, Workload, mutation};
use crate::Config;

const FIELD_BYTES: usize = 250;
const MESSAGE_BYTES: usize = 500;

#[derive(Clone, Debug)]
pub struct Review {
    /// After every mutation.
    pub workload: Workload,
    pub mutations: Vec<Mutation>,
    pub findings: Vec<Finding>,
    /// Whether a mutation that must not be left out has been, so that the validations saw something else.
    pub(super) is_incomplete: bool,
    /// What the Pods of each of the workload's templates can hold.
    pub(crate) template_resources: Vec<Resources>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub policy: String,
    pub action: Action,
    pub problem: Problem,
    /// Whether it keeps new work from starting.
    pub blocks: bool,
    pub is_deleted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// `of_pods` is false if it concerns only the owner's own fields, such as a label.
    Violation {
        violation: Violation,
        of_pods: bool,
    },
    Fault(Fault),
}

struct Reviewer<'a> {
    config: &'a Config,
    /// The workload as it came, if conflicts are to be found.
    original: Option<&'a Stage>,
    stage: Stage,
    checks: Checks,
    edits: Vec<(Edit, Mutation)>,
    findings: Vec<Finding>,
    validators: Vec<(&'a Policy, &'a dyn PolicyGuest)>,
}

/// When the workload is checked for what mutations have done to it.
#[derive(Clone, Copy, PartialEq)]
enum Checks {
    /// Once for several mutations, which costs as much as for one.
    Together,
    /// One of those is wrong. They must be run again, to tell whose it is and to go on without it.
    Failed,
    AfterEach,
}

/// With `find_conflicts`, each mutation after the first is also tried on the workload as it came.
pub fn review(workload: Workload, selection: &Selection, config: &Config, find_conflicts: bool) -> Review {
    let original = match Stage::of(&workload, &selection.namespace, config) {
        Ok(stage) => stage,
        Err(unreadable) => {
            let refuse = |policy: &Arc<Policy>| Finding::new(policy, Problem::of(unreadable.clone(), true));
            let (findings, mutations) = (selection.policies.iter().map(refuse).collect(), Vec::new());
            return Review {
                workload,
                mutations,
                findings,
                is_incomplete: false,
                template_resources: Vec::new(),
            };
        }
    };
    let mutate_all = |checks| {
        let (stage, original) = (original.clone(), find_conflicts.then_some(&original));
        let (edits, findings, validators) = Default::default();
        Reviewer {
            config,
            original,
            stage,
            checks,
            edits,
            findings,
            validators,
        }
        .mutate_all(&selection.policies)
    };
    match mutate_all(Checks::Together) {
        Reviewer {
            checks: Checks::Failed, ..
        } => mutate_all(Checks::AfterEach).validate_all(),
        reviewer => reviewer.validate_all(),
    }
}

/// What is wrong with the guest's patch to the plainest of jobs. That is its config's fault, and no job's.
pub fn try_out(guest: &dyn PolicyGuest) -> Option<Violation> {
    let head = json!({"template": {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}});
    let spec =
        json!({"entrypoint": "true", "shutdownAfterJobFinishes": true, "rayClusterSpec": {"headGroupSpec": head}});
    let metadata = Meta {
        name: "config-check".to_owned(),
        namespace: "default".to_owned(),
        ..Meta::default()
    };
    let Kind { api_version, kind } = Kind::RAY_JOB;
    let namespace = Namespace {
        name: metadata.namespace.clone(),
        ..Namespace::default()
    };
    let workload = Workload::of_job(
        &RayJob {
            api_version,
            kind,
            metadata,
            spec: Json::of(&spec),
            ..RayJob::default()
        },
        Vec::new(),
    )
    .ok()?;
    let config = Config::default();
    let mut stage = Stage::of(&workload, &namespace, &config)
        .ok()
        .filter(|_| guest.descriptor().mutates)?;
    let patch = guest.mutate(stage.subject()).ok()?.value;
    let cause = mutation::apply(&mut stage, &patch)
        .and_then(|_| mutation::check(&mut stage, &config))
        .err()?;
    Some(Violation::new("config", format!("it leads to a bad patch: {cause}")))
}

impl<'a> Reviewer<'a> {
    fn mutate_all(mut self, policies: &'a [Arc<Policy>]) -> Self {
        for policy in policies {
            let guest = match &policy.state {
                _ if self.checks == Checks::Failed => return self,
                PolicyState::Ready(guest) => Ok(&**guest),
                PolicyState::Broken(cause) => Err(Fault::Unavailable(cause.clone())),
                PolicyState::Loading => continue,
            };
            let turn = guest.and_then(|guest| {
                if policy.is_enforced() && guest.descriptor().mutates && self.stage.workload.is_mutable() {
                    self.mutate(policy, guest)?;
                }
                self.validators
                    .extend(guest.descriptor().validates.then_some((&**policy, guest)));
                Ok(())
            });
            turn.unwrap_or_else(|fault| self.findings.push(Finding::new(policy, Problem::Fault(fault))));
        }
        if mutation::check(&mut self.stage, self.config).is_err() {
            self.checks = Checks::Failed;
        }
        self
    }

    fn mutate(&mut self, policy: &Policy, guest: &dyn PolicyGuest) -> Result<(), Fault> {
        let patch = policy.answers.mutate(guest, &self.stage)?;
        let before = (self.checks == Checks::AfterEach).then(|| self.stage.clone());
        let quota = self.stage.workload.has_quota.then(|| self.stage.summary.requests());
        let edits = match self.apply(&patch) {
            Ok(edits) => edits,
            Err(cause) => {
                self.undo(before);
                return Err(Fault::BadPatch(keep_start(&cause.to_string(), MESSAGE_BYTES)));
            }
        };
        if let Some(raised) = quota.and_then(|quota| raised_request(&quota, &self.stage)) {
            self.undo(before);
            self.findings.push(Finding::new(policy, Problem::of(raised, true)));
            return Ok(());
        }
        self.note_lost_edits(policy, guest, &edits);
        edits.into_iter().for_each(|edit| self.note_edit(policy, edit));
        Ok(())
    }

    fn apply(&mut self, patch: &Json) -> Result<Vec<Edit>, Violation> {
        let edits = mutation::apply(&mut self.stage, patch)?;
        // The next guest and the check of Kueue's quota need the new summary.
        if self.checks == Checks::AfterEach || edits.iter().any(Edit::may_change_summary) {
            mutation::check(&mut self.stage, self.config)?;
        }
        Ok(edits)
    }

    fn undo(&mut self, before: Option<Stage>) {
        match before {
            Some(before) => self.stage = before,
            None => self.checks = Checks::Failed,
        }
    }

    /// Those that earlier policies have kept this one from making.
    fn note_lost_edits(&mut self, policy: &Policy, guest: &dyn PolicyGuest, made: &[Edit]) {
        let Some(original) = self.original.filter(|_| !self.edits.is_empty()).cloned() else {
            return;
        };
        let Ok(patch) = policy.answers.mutate(guest, &original) else {
            return;
        };
        let wanted = mutation::edits_of(original, &patch);
        for lost in wanted
            .iter()
            .filter(|wanted| made.iter().all(|made| made.value != wanted.value))
        {
            let winners = self
                .edits
                .iter_mut()
                .filter(|(won, _)| won.field == lost.field && won.value != lost.value);
            winners.for_each(|(_, mutation)| mutation.wins_over.clone_from(&policy.name));
        }
    }

    fn note_edit(&mut self, policy: &Policy, edit: Edit) {
        let mut of_others = self
            .edits
            .iter()
            .filter(|(_, earlier)| edit.replaces && earlier.policy != policy.name);
        let overridden = of_others.rfind(|(earlier, _)| earlier.overlaps(&edit));
        let wins_over = overridden
            .map(|(_, earlier)| earlier.policy.clone())
            .unwrap_or_default();
        let field = keep_start(&self.stage.workload.spell(&edit.field).0, FIELD_BYTES);
        self.edits.push((
            edit,
            Mutation {
                policy: policy.name.clone(),
                field,
                wins_over,
            },
        ));
    }

    fn validate_all(self) -> Review {
        let Self {
            stage,
            edits,
            mut findings,
            validators,
            ..
        } = self;
        let is_incomplete = findings
            .iter()
            .any(|it| it.blocks && matches!(it.problem, Problem::Fault(_)));
        for (policy, guest) in validators {
            match policy.answers.validate(guest, &stage) {
                Err(fault) => findings.push(Finding::new(policy, Problem::Fault(fault))),
                Ok(violations) => findings.extend(violations.into_iter().map(|Violation { field, message }| {
                    let (field, of_pods) = stage.workload.spell(&field);
                    Finding::new(policy, Problem::of(Violation { field, message }, of_pods))
                })),
            }
        }
        let mutations = edits.into_iter().map(|(_, mutation)| mutation).collect();
        let template_resources = stage.summary.template_resources();
        Review {
            workload: stage.workload,
            mutations,
            findings,
            is_incomplete,
            template_resources,
        }
    }
}

/// Kueue has reserved quota for what the manifest asks, and would not know of more.
fn raised_request(reserved: &Resources, stage: &Stage) -> Option<Violation> {
    let asked = stage.summary.requests();
    let was = |name: &String| reserved.0.get(name).copied().unwrap_or_default();
    let (name, amount) = asked.0.iter().find(|(name, amount)| amount.exceeds(was(name)))?;
    let remedy = "Ask for that much in the manifest";
    let message = format!(
        "its mutation raises the requests for {name} from {} to {amount}, past Kueue's quota. {remedy}",
        was(name)
    );
    Some(Violation::new(stage.workload.cluster_field, message))
}

impl Problem {
    fn of(Violation { field, message }: Violation, of_pods: bool) -> Self {
        let violation = Violation::new(keep_start(&field, FIELD_BYTES), keep_start(&message, MESSAGE_BYTES));
        Self::Violation { violation, of_pods }
    }
}

impl Finding {
    fn new(policy: &Policy, problem: Problem) -> Self {
        let blocks = if matches!(problem, Problem::Fault(_)) {
            policy.fails_closed()
        } else {
            policy.is_enforced()
        };
        let (action, is_deleted) = (policy.spec.action, policy.expires.is_some());
        Self {
            policy: policy.name.clone(),
            action,
            problem,
            blocks,
            is_deleted,
        }
    }

    pub fn violation(&self) -> Option<&Violation> {
        if let Problem::Violation { violation, .. } = &self.problem {
            Some(violation)
        } else {
            None
        }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.problem {
            Problem::Violation { violation, .. } => write!(f, "RayPolicy {}: {violation}", self.policy),
            Problem::Fault(fault) => write!(f, "RayPolicy {}: {fault}", self.policy),
        }
    }
}
