//! `rayprism policy audit` reviews a cluster's workloads as if each had just been created, and lists the violations.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use rayprism_api::{Kind, Meta, Phase, RayCluster, RayClusterPool, RayCronJob, RayJob, RayService, Violation};
use rayprism_core::policy::{Admission, FailureKind, Policies, PolicyFailure};
use rayprism_core::{Config, DryRun};
use serde::Serialize;

use crate::check::ClusterModes;
use crate::live::{self, Connection, Live};
use crate::local::Host;
use crate::operator::Behaviour;
use crate::output::{EXIT_CODE_FOUND, print, print_table, warning};
use crate::policies::{LocalPolicies, PolicyFiles};

const AFTER_HELP: &str = "\
The exit code is 2 if any workload violates a policy, whatever its action.

Examples:
  rayprism policy audit
  rayprism policy audit gpu-cap -n team-a
  rayprism policy audit --policy stricter.yaml";

const HEADINGS: [&str; 5] = ["WORKLOAD", "STATE", "POLICY", "ACTION", "VIOLATION"];

/// Name the unfinished workloads that break a policy. Changes nothing
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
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

/// Reviews the workloads under the cluster's policies and those of `--policy`, and prints the violations. The exit code
/// is 2 if it has printed any.
pub async fn run(args: &Args) -> Result<ExitCode> {
    let host = Host::new()?;
    let config = args.behaviour.config()?;
    let live = Live::open(args.connection.client()?, args.namespace.as_deref()).await?;
    let modes = ClusterModes::read(&*live.api, &host).await?;
    let mut policies = LocalPolicies::of_cluster(&*live.api, &host).await?;
    policies.add(&host, &args.files, Vec::new()).await?;
    for name in &args.names {
        ensure!(
            policies.exists(name),
            "there is no RayPolicy {name}; see `rayprism policy list`"
        );
    }

    let reviewer = Reviewer {
        live: &live,
        config: &config,
        modes: &modes,
        policies: &policies,
    };
    let mut audit = Audit::new(reviewer, &args.names);
    audit.check_all(&live).await?;
    if args.output == "json" {
        audit.print_json()?;
    } else {
        audit.print_text()?;
    }

    if audit.rows.is_empty() {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::from(EXIT_CODE_FOUND))
    }
}

/// What a review needs.
struct Reviewer<'a> {
    live: &'a Live,
    config: &'a Config,
    modes: &'a ClusterModes<'a>,
    policies: &'a LocalPolicies,
}

impl Reviewer<'_> {
    async fn review(&self, judge: impl Fn(DryRun) -> Admission) -> Result<Admission> {
        live::dry_run(self.live, self.config, self.modes, self.policies, judge).await
    }
}

/// Reviews workloads one by one, and collects their violations.
struct Audit<'a> {
    reviewer: Reviewer<'a>,
    /// Only these policies get rows. If there are none, all do.
    wanted_policies: &'a [String],
    /// This pairs the UID of each job and service with the name of each policy that it fails.
    failed_by_owner: BTreeSet<(String, String)>,
    checked_workloads: usize,
    rows: Vec<Row>,
}

impl<'a> Audit<'a> {
    fn new(reviewer: Reviewer<'a>, wanted_policies: &'a [String]) -> Self {
        Self {
            reviewer,
            wanted_policies,
            failed_by_owner: BTreeSet::new(),
            checked_workloads: 0,
            rows: Vec::new(),
        }
    }

    async fn check_all(&mut self, live: &Live) -> Result<()> {
        for job in live.cache.jobs() {
            self.check_job(&job).await?;
        }
        for pool in live.pools().await? {
            self.check_pool(&pool).await?;
        }
        for service in live.services().await? {
            self.check_service(&service).await?;
        }
        for cron_job in live.cron_jobs().await? {
            self.check_cron_job(&cron_job).await?;
        }
        // Clusters come last, since they do not repeat what their owners fail.
        for cluster in live.clusters() {
            self.check_cluster(&cluster, live).await?;
        }
        Ok(())
    }

    /// Reviews a job, unless it has finished or is being deleted, and remembers what it fails for the check of its
    /// cluster. It warns if something else has kept the job from its policies.
    async fn check_job(&mut self, job: &RayJob) -> Result<()> {
        let RayJob { metadata, status, .. } = job;
        if status.phase.is_final() || metadata.is_deleting() {
            return Ok(());
        }
        let admission = self.reviewer.review(|dry_run| dry_run.job(job)).await?;
        let failures = admission.policy_failures;
        // A job that is stopped by something else, such as an unknown mode, has not reached its policies.
        if let Some(cause) = admission.refusal.or(admission.waits)
            && failures.is_empty()
            && !self.reviewer.policies.select(metadata).is_empty()
        {
            let Meta { namespace, name, .. } = metadata;
            warning(format_args!("RayJob {namespace}/{name} could not be checked: {cause}"));
        }
        let state = match status.phase {
            Phase::New => "new".to_owned(),
            phase => phase.to_string(),
        };
        self.remember_owner(metadata, &failures);
        self.record(&Kind::RAY_JOB, metadata, &state, failures);
        Ok(())
    }

    async fn check_pool(&mut self, pool: &RayClusterPool) -> Result<()> {
        let admission = self.reviewer.review(|dry_run| dry_run.pool(pool)).await?;
        let failures = admission.policy_failures;
        self.record(&Kind::RAY_CLUSTER_POOL, &pool.metadata, "", failures);
        Ok(())
    }

    async fn check_service(&mut self, service: &RayService) -> Result<()> {
        let RayService { metadata, status, .. } = service;
        if metadata.is_deleting() {
            return Ok(());
        }
        let admission = self.reviewer.review(|dry_run| dry_run.service(service)).await?;
        let failures = admission.policy_failures;
        self.remember_owner(metadata, &failures);
        self.record(&Kind::RAY_SERVICE, metadata, &status.service_status, failures);
        Ok(())
    }

    async fn check_cron_job(&mut self, cron_job: &RayCronJob) -> Result<()> {
        let admission = self.reviewer.review(|dry_run| dry_run.cron_job(cron_job)).await?;
        let failures = admission.policy_failures;
        self.record(&Kind::RAY_CRON_JOB, &cron_job.metadata, "", failures);
        Ok(())
    }

    /// Reviews a cluster, unless it is a pool's or is being deleted. Its owner must have been checked before.
    async fn check_cluster(&mut self, cluster: &RayCluster, live: &Live) -> Result<()> {
        let RayCluster { metadata, status, .. } = cluster;
        let owner = metadata.controller();
        // A pool's clusters are as the pool is, or about to be replaced.
        let is_pooled = owner.is_some_and(|owner| owner.kind == Kind::RAY_CLUSTER_POOL.kind);
        if is_pooled || metadata.is_deleting() {
            return Ok(());
        }
        let job = owner.and_then(|owner| live.job(&metadata.namespace, &owner.name).ok());
        let admission = self
            .reviewer
            .review(|dry_run| dry_run.cluster(cluster, job.clone()))
            .await?;
        let mut failures = admission.policy_failures;
        // A policy that the owner fails is listed for the owner already. The cluster may fail others, as after an edit.
        if let Some(owner) = owner {
            failures.retain(|failure| !self.has_owner_failed(&owner.uid, &failure.policy));
        }
        self.record(&Kind::RAY_CLUSTER, metadata, &status.state, failures);
        Ok(())
    }

    fn remember_owner(&mut self, owner: &Meta, failures: &[PolicyFailure]) {
        for failure in failures {
            self.failed_by_owner.insert((owner.uid.clone(), failure.policy.clone()));
        }
    }

    fn has_owner_failed(&self, uid: &str, policy: &str) -> bool {
        self.failed_by_owner.contains(&(uid.to_owned(), policy.to_owned()))
    }

    /// Counts a workload as checked, and adds a row for each failure that was asked for.
    fn record(&mut self, kind: &Kind, workload: &Meta, state: &str, failures: Vec<PolicyFailure>) {
        self.checked_workloads += 1;
        for failure in failures {
            if self.wanted_policies.is_empty() || self.wanted_policies.contains(&failure.policy) {
                self.rows.push(Row::new(kind, workload, state, failure));
            }
        }
    }

    fn print_json(&self) -> Result<()> {
        for row in &self.rows {
            print(serde_json::to_string(row)?)?;
        }
        Ok(())
    }

    fn print_text(&self) -> Result<()> {
        if !self.rows.is_empty() {
            let mut table = vec![HEADINGS.map(String::from).to_vec()];
            table.extend(self.rows.iter().map(Row::cells));
            print_table(&table)?;
        }
        let workloads = self.checked_workloads;
        let violations = self.rows.len();
        print(format_args!(
            "Checked {workloads} workload(s): {violations} violation(s)."
        ))
    }
}

/// One violation, or one fault of a policy. The names of its fields are those of the JSON output.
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

impl Row {
    fn new(kind: &Kind, workload: &Meta, state: &str, failure: PolicyFailure) -> Self {
        let (field, message) = match failure.kind {
            FailureKind::Violation { violation, .. } => (violation.field, violation.message),
            FailureKind::Fault(fault) => (String::new(), fault.to_string()),
        };
        Self {
            kind: kind.kind.to_string(),
            namespace: workload.namespace.clone(),
            name: workload.name.clone(),
            state: state.to_owned(),
            policy: failure.policy,
            action: failure.action.to_string(),
            field,
            message,
        }
    }

    /// Returns one cell for each of `HEADINGS`.
    fn cells(&self) -> Vec<String> {
        let violation = Violation::new(&self.field, self.message.replace('\n', " "));
        vec![
            format!("{} {}/{}", self.kind, self.namespace, self.name),
            self.state.clone(),
            self.policy.clone(),
            self.action.clone(),
            violation.to_string(),
        ]
    }
}
