//! `rayprism check`

mod as_written;
mod cron;
mod differences;
mod modes;
mod rollback;
mod schemas;
mod serve;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use rayprism_api::cluster::is_ours;
use rayprism_api::job::mode_of;
use rayprism_api::object::Resource;
use rayprism_api::{Kind, Meta, Object, Phase, RayCluster, RayClusterSpec, RayJob, keys};
use rayprism_core::{Config, DryRun, Effect, World, render};
use rayprism_operator::kube::Filter;
use rayprism_operator::kube::cache::Item;

pub use self::modes::ClusterModes;
use self::schemas::Schemas;
use crate::installed::ServedBy;
use crate::live::{self, Connection, Live};
use crate::local::Host;
use crate::operator::{Behaviour, uses_routes};
use crate::output::print;
use crate::policies::LocalPolicies;

/// Say what taking a cluster over from KubeRay, or handing it back, would do. Changes nothing
#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 2 if something would be refused, left unserved, or not run as written.\n\nExamples:\n  rayprism check\n  rayprism check --rollback -n team-a"
)]
pub struct Args {
    /// List what KubeRay could not take back
    #[arg(long)]
    rollback: bool,
    /// Only this namespace [default: all]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten, next_help_heading = "As the operator is run")]
    behaviour: Behaviour,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Refused,
    Unserved,
    Broken,
    Stranded,
    Changed,
    Different,
    Unchecked,
    OldCrds,
    BeforeCrds,
}

impl Section {
    fn title(self) -> &'static str {
        match self {
            Self::Refused => "Rayprism would refuse",
            Self::Unserved => "Rayprism does not serve",
            Self::Broken => "Would not run as written",
            Self::OldCrds => "The installed CRDs are older than Rayprism's",
            Self::Stranded => "KubeRay could not take back",
            Self::Changed => "Rayprism's first reconcile would change",
            Self::Different => "Rayprism treats differently, on purpose",
            Self::Unchecked => "Could not be checked",
            Self::BeforeCrds => "Before Rayprism's CRDs, which are optional, can replace KubeRay's",
        }
    }
}

/// About one resource.
type Found = Vec<(Section, Vec<String>)>;

#[derive(Default)]
struct Findings(BTreeMap<Section, Vec<String>>);

impl Findings {
    fn add(&mut self, section: Section, kind: &str, of: &Meta, findings: impl IntoIterator<Item = String>) {
        let name = [of.namespace.as_str(), &of.name].join("/");
        for finding in findings {
            self.0
                .entry(section)
                .or_default()
                .push(format!("{kind} {}: {finding}", name.trim_start_matches('/')));
        }
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (client, host, mut config) = (
        args.connection.client()?,
        Host::new()?,
        args.behaviour.config_of_what_is_served()?,
    );
    config.use_routes = uses_routes(&client).await?;
    let (live, mut findings) = (
        Live::open(client, args.namespace.as_deref()).await?,
        Findings::default(),
    );
    let modes = ClusterModes::read(&*live.api, &host).await?;
    let policies = LocalPolicies::of_cluster(&*live.api, &host)
        .await
        .unwrap_or_else(|error| {
            findings
                .0
                .entry(Section::Unchecked)
                .or_default()
                .push(format!("{error:#}"));
            LocalPolicies::default()
        });
    let schemas = if args.rollback {
        Schemas::default()
    } else {
        Schemas::read(&*live.api).await?
    };
    let (jobs, services, cron_jobs) = (live.cache.jobs(), live.services().await?, live.cron_jobs().await?);
    let clusters: Vec<_> = live
        .cache
        .all(&Kind::RAY_CLUSTER)
        .into_iter()
        .filter_map(Item::try_as_cluster)
        .collect();

    for job in jobs
        .iter()
        .filter(|job| is_ours(live::spec_of(&job.spec).managed_by.as_deref()))
    {
        let stranded = |world: &dyn World| vec![(Section::Stranded, rollback::of_job(job, world, &config, &modes))];
        let found = match args.rollback {
            true => live.with_world(stranded).await?,
            false => check_job(&live, job, &config, &modes, &policies, &schemas).await?,
        };
        found
            .into_iter()
            .for_each(|(section, lines)| findings.add(section, "RayJob", &job.metadata, lines));
    }
    let dry_run = DryRun {
        now: jiff::Timestamp::now(),
        config: &config,
        modes: &modes,
        policies: &policies,
    };
    for cluster in &clusters {
        let spec: RayClusterSpec = cluster.spec.parse("spec").unwrap_or_default();
        let found = match args.rollback {
            true => {
                vec![(
                    Section::Stranded,
                    live.with_world(|world| rollback::of_cluster(cluster, &spec, world))
                        .await?,
                )]
            }
            false if is_ours(spec.managed_by.as_deref()) => check_cluster(&live, cluster, &spec, &dry_run).await?,
            false => continue,
        };
        found
            .into_iter()
            .for_each(|(section, lines)| findings.add(section, "RayCluster", &cluster.metadata, lines));
    }
    for service in services
        .iter()
        .filter(|service| is_ours(service.spec.value()["managedBy"].as_str()))
    {
        let found = match args.rollback {
            true => vec![(
                Section::Stranded,
                live.with_world(|world| serve::stranded(service, world)).await?,
            )],
            false => serve::check_service(&live, service, &dry_run).await?,
        };
        found
            .into_iter()
            .for_each(|(section, lines)| findings.add(section, "RayService", &service.metadata, lines));
        if !args.rollback
            && let Ok(mut rendering) = render::service(&unstarted(service), &config, &policies)
        {
            let broken = as_written::of_children(&mut rendering, &schemas);
            findings.add(Section::Broken, "RayService", &service.metadata, broken);
        }
    }
    for cron_job in &cron_jobs {
        let found = match args.rollback {
            true => vec![(
                Section::Stranded,
                live.with_world(|world| cron::stranded(cron_job, world, &config, &modes))
                    .await?,
            )],
            false => cron::check_cron_job(&live, cron_job, &dry_run).await?,
        };
        found
            .into_iter()
            .for_each(|(section, lines)| findings.add(section, "RayCronJob", &cron_job.metadata, lines));
        if !args.rollback
            && let Ok(mut rendering) = render::cron_job(cron_job, &config, &modes, &policies, &[])
        {
            let broken = as_written::of_children(&mut rendering, &schemas);
            findings.add(Section::Broken, "RayCronJob", &cron_job.metadata, broken);
        }
    }
    if args.rollback {
        for pool in live.pools().await? {
            let finding = "KubeRay would keep its clusters running, and give them to no job; delete it";
            findings.add(
                Section::Stranded,
                "RayClusterPool",
                &pool.metadata,
                [finding.to_owned()],
            );
        }
    } else {
        for setting in args.behaviour.unserved()? {
            findings.0.entry(Section::Unserved).or_default().push(setting);
        }
        for pool in live.pools().await? {
            if let Ok((mut rendering, _)) = render::pool(&unstarted(&pool), &config, &policies) {
                let broken = as_written::of_children(&mut rendering, &schemas);
                findings.add(Section::Broken, "RayClusterPool", &pool.metadata, broken);
            }
        }
        for (section, lines) in [
            (Section::OldCrds, schemas.missing_status_fields()),
            (Section::Unchecked, schemas.errors),
        ] {
            for line in lines {
                findings.0.entry(section).or_default().push(line);
            }
        }
        check_webhooks(&live, &mut findings).await?;
        check_stored_versions(&live, &mut findings).await?;
    }

    for (section, lines) in &findings.0 {
        print(format_args!("{}:\n  {}\n", section.title(), lines.join("\n  ")))?;
    }
    let is_blocked = findings.0.keys().any(|section| *section < Section::Changed);
    let verdict = if is_blocked {
        "something stands in the way"
    } else {
        "nothing stands in the way"
    };
    let others = [(services.len(), "RayService"), (cron_jobs.len(), "RayCronJob")].into_iter();
    let others: String = others
        .filter(|(count, _)| *count > 0)
        .map(|(count, kind)| format!("{count} {kind}(s), "))
        .collect();
    print(format_args!(
        "Checked {others}{} RayJob(s) and {} RayCluster(s): {verdict}.",
        jobs.len(),
        clusters.len()
    ))?;
    Ok(ExitCode::from(if is_blocked { 2 } else { 0 }))
}

async fn check_job(
    live: &Live,
    job: &RayJob,
    config: &Config,
    modes: &ClusterModes<'_>,
    policies: &LocalPolicies,
    schemas: &Schemas,
) -> Result<Found> {
    if let ServedBy::SubmissionMode(owner) = modes.installed.served_by(job, &mode_of(job))
        && let Some(Err(error)) = modes.guests.get(&owner.name).filter(|_| !job.status.phase.is_final())
    {
        return Ok(vec![(
            Section::Unchecked,
            vec![format!("SubmissionMode {} serves it, and {error:#}", owner.name)],
        )]);
    }
    let decision = live.decide_job(job, config, modes, policies).await?.kubernetes;
    let status = decision.status.as_ref().unwrap_or(&job.status);
    let phase = Some(status.phase).filter(|phase| *phase != job.status.phase);
    let changes = describe(&decision.effects).chain(phase.map(|phase| format!("set the phase to {phase}")));
    let mut found = vec![(Section::Changed, changes.collect())];
    if phase == Some(Phase::ValidationFailed) {
        found.push((Section::Refused, vec![status.message.clone()]));
    } else if !job.status.phase.is_final() && status.phase != Phase::ValidationFailed {
        let mut unstarted = unstarted(job);
        unstarted.metadata.annotations.edit(|all| all.remove(keys::ATTEMPT));
        match render::job(&unstarted, config, modes, policies, &[]) {
            Ok(mut rendering) => {
                let mut broken = as_written::of_children(&mut rendering, schemas);
                broken.extend(as_written::of_job(&job.spec));
                found.push((Section::Broken, broken));
                found.push((
                    Section::Different,
                    differences::of_job(&live::spec_of(&job.spec), &rendering, config),
                ));
            }
            Err(cause) => found.push((Section::Refused, vec![cause.0])),
        }
    }
    Ok(found)
}

/// The resource as it was before any operator saw it, which is how it must be rendered.
fn unstarted<Status: Clone + Default + PartialEq>(resource: &Resource<Status>) -> Resource<Status> {
    Resource {
        status: Status::default(),
        ..resource.clone()
    }
}

async fn check_cluster(
    live: &Live,
    cluster: &RayCluster,
    spec: &RayClusterSpec,
    dry_run: &DryRun<'_>,
) -> Result<Found> {
    let (DryRun { config, policies, .. }, metadata) = (*dry_run, &cluster.metadata);
    let job = metadata
        .controller()
        .and_then(|owner| live.job(&metadata.namespace, &owner.name).ok());
    if let Some(refusal) = dry_run.cluster(cluster, job).refusal {
        return Ok(vec![(Section::Refused, vec![refusal])]);
    }
    let changes = describe(&live.decide_cluster(cluster, config, policies).await?.effects).collect();
    Ok(vec![
        (Section::Broken, as_written::of_cluster(cluster, spec)),
        (Section::Changed, changes),
        (
            Section::Different,
            Vec::from_iter(differences::of_cluster(spec, config)),
        ),
    ])
}

fn describe(effects: &[Effect]) -> impl Iterator<Item = String> {
    effects.iter().filter_map(|effect| match effect {
        Effect::Create(draft) => Some(format!("create {}", draft.target)),
        Effect::Patch(draft) if draft.target.kind == Kind::POD && draft.body["metadata"]["labels"].is_object() => {
            Some(format!("label {}", draft.target))
        }
        Effect::Patch(draft) if draft.body.get("spec").is_none() => Some(format!("annotate {}", draft.target)),
        Effect::Apply(draft) | Effect::Patch(draft) => Some(format!("update {}", draft.target)),
        Effect::Delete { target, .. } | Effect::DeleteUnchanged { target, .. } => Some(format!("delete {target}")),
        Effect::ConfirmAbsent(_)
        | Effect::ConfirmInputs { .. }
        | Effect::ReadPodRefusal { .. }
        | Effect::ReadMountFailure { .. }
        | Effect::Event(_) => None,
    })
}

/// The API server refuses a CRD that lacks a version in which objects may still be stored.
async fn check_stored_versions(live: &Live, findings: &mut Findings) -> Result<()> {
    let kind = Kind::known("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    for name in ["rayjobs.ray.io", "rayclusters.ray.io", "rayservices.ray.io"] {
        let crd = match live.api.get(&kind.named("", name)).await {
            Err(error) if error.is_refusal() => continue,
            found => Object::parse(kind.clone(), found?.text())?,
        };
        let versions = crd.field::<serde_json::Value>("status")["storedVersions"].take();
        let steps = format!(
            "status.storedVersions is {versions}. Store each object again, and then drop the old version:\n    \
             kubectl get {name} -A -o json | kubectl replace -f -\n    \
             kubectl patch crd {name} --subresource=status --type=merge -p '{{\"status\":{{\"storedVersions\":[\"v1\"]}}}}'"
        );
        let has_others = versions.as_array().into_iter().flatten().any(|version| version != "v1");
        findings.add(Section::BeforeCrds, "CRD", &crd.metadata, has_others.then_some(steps));
    }
    Ok(())
}

async fn check_webhooks(live: &Live, findings: &mut Findings) -> Result<()> {
    let list = async |kind: &Kind| match live::list(&*live.api, kind, None, Filter::All).await {
        Err(error) if error.code == 404 => Ok(Vec::new()),
        Err(error) if error.code == 403 => {
            crate::output::warning(format_args!("could not look for {}s: {error}", kind.kind));
            Ok(Vec::new())
        }
        listed => listed,
    };
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        for object in list(&Kind::known("admissionregistration.k8s.io/v1", kind)).await? {
            let webhooks: Vec<serde_json::Value> = object.field("webhooks");
            // Kueue's webhooks have the same paths, so only the Service that they call tells KubeRay's apart.
            let calls_kuberay = |hook: &serde_json::Value| {
                let service = &hook["clientConfig"]["service"];
                service["path"].as_str().is_some_and(|path| path.contains("-ray-io-"))
                    && service["name"].as_str().is_some_and(|name| !name.contains("kueue"))
            };
            let advice = "it calls KubeRay, and would block every write once that has stopped; delete it";
            let advice = webhooks.iter().any(calls_kuberay).then(|| advice.to_owned());
            findings.add(Section::Unserved, kind, &object.metadata, advice);
        }
    }
    Ok(())
}
