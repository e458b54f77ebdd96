//! `rayprism policy audit`

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rayprism_api::{Kind, Meta, Phase};
use rayprism_core::DryRun;
use rayprism_core::policy::{FailureKind, Policies, PolicyFailure};
use rayprism_operator::kube::cache::Item;
use serde::Serialize;

use crate::check::ClusterModes;
use crate::live::{Connection, Live};
use crate::local::Host;
use crate::operator::Behaviour;
use crate::output::{print, print_table, warning};
use crate::policies::{LocalPolicies, PolicyFiles};

/// Name the unfinished workloads that break a policy. Changes nothing
#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 2 if any does.\n\nExamples:\n  rayprism policy audit\n  rayprism policy audit gpu-cap -n team-a\n  rayprism policy audit --policy stricter.yaml"
)]
pub struct Args {
    /// Only the violations of these RayPolicies [default: all]
    names: Vec<String>,
    /// Only this namespace [default: all]
    #[arg(short, long)]
    namespace: Option<String>,
    /// A table, or one line of JSON for each violation
    #[arg(short, long, value_parser = ["text", "json"], default_value = "text")]
    output: String,
    #[command(flatten)]
    files: PolicyFiles,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten, next_help_heading = "As the operator is run")]
    behaviour: Behaviour,
}

#[derive(Serialize)]
struct Row {
    kind: String,
    namespace: String,
    name: String,
    state: String,
    policy: String,
    action: String,
    field: String,
    message: String,
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    let (host, config) = (Host::new()?, args.behaviour.config()?);
    let live = Live::open(args.connection.client()?, args.namespace.as_deref()).await?;
    let (modes, mut policies) = (
        ClusterModes::read(&*live.api, &host).await?,
        LocalPolicies::of_cluster(&*live.api, &host).await?,
    );
    policies.add(&host, &args.files, Vec::new()).await?;
    for name in &args.names {
        ensure!(
            policies.exists(name),
            "there is no RayPolicy {name}; see `rayprism policy list`"
        );
    }
    let dry_run = DryRun {
        now: Timestamp::now(),
        config: &config,
        modes: &modes,
        policies: &policies,
    };
    let is_asked = |failure: &PolicyFailure| args.names.is_empty() || args.names.contains(&failure.policy);
    let (mut rows, mut checked, mut listed) = (Vec::new(), 0, BTreeSet::new());

    for job in live
        .cache
        .jobs()
        .iter()
        .filter(|job| !job.status.phase.is_final() && !job.metadata.is_deleting())
    {
        let (Meta { namespace, name, .. }, admission) = (&job.metadata, dry_run.job(job));
        if let Some(cause) = admission
            .refusal
            .or(admission.waits)
            .filter(|_| admission.policy_failures.is_empty() && !policies.select(&job.metadata).is_empty())
        {
            warning(format_args!("RayJob {namespace}/{name} could not be checked: {cause}"));
        }
        let state = if job.status.phase == Phase::New {
            "new".to_owned()
        } else {
            job.status.phase.to_string()
        };
        listed.extend(
            admission
                .policy_failures
                .iter()
                .map(|failure| (job.metadata.uid.clone(), failure.policy.clone())),
        );
        rows.extend(
            admission
                .policy_failures
                .into_iter()
                .filter(is_asked)
                .map(|it| Row::new(&Kind::RAY_JOB, &job.metadata, &state, it)),
        );
        checked += 1;
    }
    for pool in live.pools().await? {
        let policy_failures = dry_run.pool(&pool).policy_failures;
        rows.extend(
            policy_failures
                .into_iter()
                .filter(is_asked)
                .map(|it| Row::new(&Kind::RAY_CLUSTER_POOL, &pool.metadata, "", it)),
        );
        checked += 1;
    }
    for service in live
        .services()
        .await?
        .iter()
        .filter(|service| !service.metadata.is_deleting())
    {
        let (policy_failures, state) = (dry_run.service(service).policy_failures, &service.status.service_status);
        listed.extend(
            policy_failures
                .iter()
                .map(|failure| (service.metadata.uid.clone(), failure.policy.clone())),
        );
        rows.extend(
            policy_failures
                .into_iter()
                .filter(is_asked)
                .map(|it| Row::new(&Kind::RAY_SERVICE, &service.metadata, state, it)),
        );
        checked += 1;
    }
    for cron_job in live.cron_jobs().await? {
        let policy_failures = dry_run.cron_job(&cron_job).policy_failures.into_iter().filter(is_asked);
        rows.extend(policy_failures.map(|it| Row::new(&Kind::RAY_CRON_JOB, &cron_job.metadata, "", it)));
        checked += 1;
    }
    // A pool's clusters are as the pool is, or about to be replaced.
    let is_pooled = |cluster: &Meta| {
        cluster
            .controller()
            .is_some_and(|owner| owner.kind == Kind::RAY_CLUSTER_POOL.kind)
    };
    let clusters = live
        .cache
        .all(&Kind::RAY_CLUSTER)
        .into_iter()
        .filter_map(Item::try_as_cluster);
    for cluster in clusters.filter(|cluster| !cluster.metadata.is_deleting() && !is_pooled(&cluster.metadata)) {
        let owner = cluster.metadata.controller();
        let job = owner.and_then(|owner| live.job(&cluster.metadata.namespace, &owner.name).ok());
        // A job's or a service's cluster is listed only for what its owner is not, which takes an edit.
        let is_new = |failure: &PolicyFailure| {
            owner.is_none_or(|owner| !listed.contains(&(owner.uid.clone(), failure.policy.clone())))
        };
        let policy_failures = dry_run
            .cluster(&cluster, job)
            .policy_failures
            .into_iter()
            .filter(is_asked)
            .filter(is_new);
        rows.extend(
            policy_failures.map(|it| Row::new(&Kind::RAY_CLUSTER, &cluster.metadata, &cluster.status.state, it)),
        );
        checked += 1;
    }

    if args.output == "json" {
        rows.iter().try_for_each(|row| print(serde_json::to_string(row)?))?;
    } else {
        let headings = ["WORKLOAD", "STATE", "POLICY", "ACTION", "VIOLATION"]
            .map(String::from)
            .to_vec();
        print_table(&Vec::from_iter(
            rows.first()
                .map(|_| headings)
                .into_iter()
                .chain(rows.iter().map(Row::cells)),
        ))?;
        print(format_args!(
            "Checked {checked} workload(s): {} violation(s).",
            rows.len()
        ))?;
    }
    Ok(ExitCode::from(if rows.is_empty() { 0 } else { 2 }))
}

impl Row {
    fn new(
        kind: &Kind,
        Meta { namespace, name, .. }: &Meta,
        state: &str,
        PolicyFailure {
            policy,
            action,
            kind: failure,
            ..
        }: PolicyFailure,
    ) -> Self {
        let (field, message) = match failure {
            FailureKind::Violation { violation, .. } => (violation.field, violation.message),
            FailureKind::Fault(fault) => (String::new(), fault.to_string()),
        };
        let (kind, namespace, name) = (kind.kind.to_string(), namespace.clone(), name.clone());
        Self {
            kind,
            namespace,
            name,
            state: state.to_owned(),
            policy,
            action: action.to_string(),
            field,
            message,
        }
    }

    fn cells(&self) -> Vec<String> {
        let Self {
            kind,
            namespace,
            name,
            state,
            policy,
            action,
            field,
            message,
        } = self;
        let violation = rayprism_api::Violation::new(field, message.replace('\n', " ")).to_string();
        vec![
            format!("{kind} {namespace}/{name}"),
            state.clone(),
            policy.clone(),
            action.clone(),
            violation,
        ]
    }
}
