//! Running the selected policies on a workload.

use rayprism_api::guest::Fault;
use rayprism_api::policy::{Action, Mutation, PolicyGuest, Subject};
use rayprism_api::quantity::Resources;
use rayprism_api::text::keep_start;
use rayprism_api::{Json, Kind, Meta, RayJob, Violation};
use serde_json::json;

use super::mutation::{self, Edit};
use super::pods::Summary;
use super::{Policy, PolicyState, Selection, Workload, namespace_document};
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

/// A workload, and what a guest is shown of it.
struct Stage {
    workload: Workload,
    shown: (Subject, Summary),
}

struct Reviewer<'a> {
    config: &'a Config,
    namespace: Json,
    edits: Vec<(Edit, Mutation)>,
    findings: Vec<Finding>,
}

/// With `find_conflicts`, each mutation after the first is also tried on the workload as it came.
pub fn review(workload: Workload, selection: &Selection, config: &Config, find_conflicts: bool) -> Review {
    let namespace = selection.namespace.clone().unwrap_or_default();
    let mut reviewer = Reviewer { config, namespace, edits: Vec::new(), findings: Vec::new() };
    let original = match reviewer.stage(workload.clone()) {
        Ok(stage) => stage,
        Err(unreadable) => {
            selection.policies.iter().for_each(|it| reviewer.find(it, Problem::of(unreadable.clone(), true)));
            return reviewer.finish(workload, &Summary::default(), false);
        }
    };
    let (mut mutated, mut validators) = (None, Vec::new());
    for policy in &selection.policies {
        let guest = match &policy.state {
            PolicyState::Ready(guest) => Ok(&**guest),
            PolicyState::Broken(cause) => Err(Fault::Unavailable(cause.clone())),
            PolicyState::Loading => continue,
        };
        let turn = guest.and_then(|guest| {
            if policy.is_enforced() && guest.descriptor().mutates && workload.is_mutable() {
                let unchanged = (find_conflicts && mutated.is_some()).then_some(&original);
                let next = reviewer.mutate(policy, guest, mutated.as_ref().unwrap_or(&original), unchanged)?;
                mutated = next.or(mutated.take());
            }
            validators.extend(guest.descriptor().validates.then_some((policy, guest)));
            Ok(())
        });
        turn.unwrap_or_else(|fault| reviewer.find(policy, Problem::Fault(fault)));
    }
    let is_incomplete = reviewer.findings.iter().any(|it| it.blocks && matches!(it.problem, Problem::Fault(_)));

    let Stage { workload, shown: (subject, summary) } = mutated.unwrap_or(original);
    for (policy, guest) in validators {
        match guest.validate(&subject) {
            Err(fault) => reviewer.find(policy, Problem::Fault(fault)),
            Ok(violations) => violations.into_iter().for_each(|Violation { field, message }| {
                let (field, of_pods) = workload.spell(&field);
                reviewer.find(policy, Problem::of(Violation { field, message }, of_pods));
            }),
        }
    }
    reviewer.finish(workload, &summary, is_incomplete)
}

/// What is wrong with the guest's patch to the plainest of jobs. That is its config's fault, and no job's.
pub fn try_out(guest: &dyn PolicyGuest) -> Option<Violation> {
    let head = json!({"template": {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}});
    let spec =
        json!({"entrypoint": "true", "shutdownAfterJobFinishes": true, "rayClusterSpec": {"headGroupSpec": head}});
    let metadata = Meta { name: "config-check".to_owned(), namespace: "default".to_owned(), ..Meta::default() };
    let Kind { api_version, kind } = Kind::RAY_JOB;
    let namespace = namespace_document(&Meta { name: metadata.namespace.clone(), ..Meta::default() });
    let workload = Workload::of_job(
        &RayJob { api_version, kind, metadata, spec: Json::of(&spec), ..RayJob::default() },
        Vec::new(),
    )
    .ok()?;
    let shown = workload.subject(&namespace, &Config::default()).ok().filter(|_| guest.descriptor().mutates)?;
    let cause = mutation::apply(&workload, &shown.1, &guest.mutate(&shown.0).ok()?).err()?;
    Some(Violation::new("config", format!("it leads to a bad patch: {cause}")))
}

impl Reviewer<'_> {
    fn stage(&self, workload: Workload) -> Result<Stage, Violation> {
        Ok(Stage { shown: workload.subject(&self.namespace, self.config)?, workload })
    }

    fn find(&mut self, policy: &Policy, problem: Problem) {
        let blocks = if matches!(problem, Problem::Fault(_)) { policy.fails_closed() } else { policy.is_enforced() };
        let (action, is_deleted) = (policy.spec.action, policy.expires.is_some());
        self.findings.push(Finding { policy: policy.name.clone(), action, problem, blocks, is_deleted });
    }

    /// `None` if it changes nothing. `original` is given to find what earlier policies have kept it from changing.
    fn mutate(
        &mut self,
        policy: &Policy,
        guest: &dyn PolicyGuest,
        stage: &Stage,
        original: Option<&Stage>,
    ) -> Result<Option<Stage>, Fault> {
        let refused = |cause: Violation| Fault::BadPatch(keep_start(&cause.to_string(), MESSAGE_BYTES));
        let patch = guest.mutate(&stage.shown.0)?;
        let (workload, edits) = mutation::apply(&stage.workload, &stage.shown.1, &patch).map_err(refused)?.unzip();
        let (next, edits) =
            (workload.map(|it| self.stage(it)).transpose().map_err(refused)?, edits.unwrap_or_default());
        if let Some(raised) = next.as_ref().and_then(|next| raised_request(stage, next)) {
            self.find(policy, Problem::of(raised, true));
            return Ok(None);
        }
        let wanted = original
            .and_then(|it| Some(mutation::edits_of(&it.workload, &it.shown.1, &guest.mutate(&it.shown.0).ok()?)));
        for lost in wanted.iter().flatten().filter(|wanted| edits.iter().all(|made| made.value != wanted.value)) {
            let winners = self.edits.iter_mut().filter(|(won, _)| won.field == lost.field && won.value != lost.value);
            winners.for_each(|(_, mutation)| mutation.wins_over.clone_from(&policy.name));
        }
        for edit in edits {
            let overridden = self
                .edits
                .iter()
                .rfind(|(earlier, it)| edit.replaces && it.policy != policy.name && earlier.overlaps(&edit));
            let wins_over = overridden.map(|(_, earlier)| earlier.policy.clone()).unwrap_or_default();
            let field = keep_start(&stage.workload.spell(&edit.field).0, FIELD_BYTES);
            self.edits.push((edit, Mutation { policy: policy.name.clone(), field, wins_over }));
        }
        Ok(next)
    }

    fn finish(self, workload: Workload, summary: &Summary, is_incomplete: bool) -> Review {
        let of_set = |pods: &super::pods::PodSet| {
            let mut all = Resources::default();
            all.add(&pods.resources, pods.max_count);
            all
        };
        let template_resources = summary.pods.iter().filter(|pods| pods.role == "other").map(of_set).collect();
        let mutations = self.edits.into_iter().map(|(_, mutation)| mutation).collect();
        Review { workload, mutations, findings: self.findings, is_incomplete, template_resources }
    }
}

/// Kueue has reserved quota for what the manifest asks, and would not know of more.
fn raised_request(before: &Stage, after: &Stage) -> Option<Violation> {
    let was = |name: &String| before.shown.1.requests.0.get(name).copied().unwrap_or_default();
    let mut requests = after.shown.1.requests.0.iter().filter(|_| before.workload.has_quota);
    let (name, amount) = requests.find(|(name, amount)| amount.exceeds(was(name)))?;
    let remedy = "Ask for that much in the manifest";
    let message = format!(
        "its mutation raises the requests for {name} from {} to {amount}, past Kueue's quota. {remedy}",
        was(name)
    );
    Some(Violation::new(before.workload.cluster_field, message))
}

impl Problem {
    fn of(Violation { field, message }: Violation, of_pods: bool) -> Self {
        let violation = Violation::new(keep_start(&field, FIELD_BYTES), keep_start(&message, MESSAGE_BYTES));
        Self::Violation { violation, of_pods }
    }
}

impl Finding {
    pub fn violation(&self) -> Option<&Violation> {
        if let Problem::Violation { violation, .. } = &self.problem { Some(violation) } else { None }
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
