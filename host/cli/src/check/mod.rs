//! `rayprism check`

mod differences;
mod rollback;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use rayprism_api::cluster::{RayCluster, RayClusterSpec, is_ours};
use rayprism_api::job::{Phase, RayJob};
use rayprism_api::object::{Kind, Meta};
use rayprism_api::{keys, validate};
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::{Config, Effect, cluster, render};
use rayprism_operator::api::Filter;
use rayprism_operator::cache::Item;

use crate::live::{self, Connection, Live};
use crate::local::{Host, LocalModes};
use crate::operator::{Behaviour, uses_routes};
use crate::output::print;

/// Say what taking a cluster over from KubeRay, or handing it back, would do. Changes nothing
#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 2 if something would be refused or left unserved.\n\nExamples:\n  rayprism check\n  rayprism check --rollback -n team-a"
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
    Stranded,
    Changed,
    Different,
}

impl Section {
    fn title(self) -> &'static str {
        match self {
            Self::Refused => "Rayprism would refuse",
            Self::Unserved => "Rayprism does not serve",
            Self::Stranded => "KubeRay could not take back",
            Self::Changed => "Rayprism's first pass would change",
            Self::Different => "Rayprism treats differently, on purpose",
        }
    }
}

#[derive(Default)]
struct Findings(BTreeMap<Section, Vec<String>>);

impl Findings {
    fn add(&mut self, section: Section, kind: &str, of: &Meta, findings: impl IntoIterator<Item = String>) {
        let name = [of.namespace.as_str(), &of.name].join("/");
        for finding in findings {
            self.0.entry(section).or_default().push(format!("{kind} {}: {finding}", name.trim_start_matches('/')));
        }
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (client, host, mut config) =
        (args.connection.client().await?, Host::new()?, args.behaviour.config_of_what_is_served()?);
    config.use_routes = uses_routes(&client).await;
    let (live, modes, mut findings) =
        (Live::open(client, args.namespace.as_deref()).await?, LocalModes::new(&host), Findings::default());
    let jobs = live.cache.jobs();
    let clusters: Vec<_> = live.cache.all(&Kind::RAY_CLUSTER).into_iter().filter_map(Item::into_cluster).collect();

    for job in jobs.iter().filter(|job| is_ours(live::spec_of(&job.spec).managed_by.as_deref())) {
        match args.rollback {
            true => {
                let stranded = live.with_world(|world| rollback::of_job(job, world, &config, &modes)).await?;
                findings.add(Section::Stranded, "RayJob", &job.metadata, stranded);
            }
            false => check_job(&live, job, &config, &modes, &mut findings).await?,
        }
    }
    for cluster in &clusters {
        let spec: RayClusterSpec = cluster.spec.parse("spec").unwrap_or_default();
        if args.rollback {
            findings.add(Section::Stranded, "RayCluster", &cluster.metadata, rollback::of_cluster(cluster, &spec));
        } else if is_ours(spec.managed_by.as_deref()) {
            check_cluster(&live, cluster, &spec, &config, &mut findings).await?;
        }
    }
    if !args.rollback {
        for setting in args.behaviour.unserved()? {
            findings.0.entry(Section::Unserved).or_default().push(setting);
        }
        check_unserved(&live, args.namespace.as_deref(), &mut findings).await?;
    }

    for (section, lines) in &findings.0 {
        print(format_args!("{}:\n  {}\n", section.title(), lines.join("\n  ")))?;
    }
    let is_blocked = findings.0.keys().any(|section| *section < Section::Changed);
    let verdict = if is_blocked { "something stands in the way" } else { "nothing stands in the way" };
    print(format_args!("Checked {} RayJob(s) and {} RayCluster(s): {verdict}.", jobs.len(), clusters.len()))?;
    Ok(ExitCode::from(if is_blocked { 2 } else { 0 }))
}

async fn check_job(
    live: &Live,
    job: &RayJob,
    config: &Config,
    modes: &LocalModes<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let mut add = |section, lines: Vec<String>| findings.add(section, "RayJob", &job.metadata, lines);
    let mode = live::mode_of(job);
    if matches!(modes.current(job, &mode), Resolution::Unknown { .. }) && !job.status.phase.is_final() {
        add(Section::Different, vec![format!("{mode} is not built in, so a SubmissionMode must serve it")]);
        return Ok(());
    }
    let decision = live.decide_job(job, config, modes).await?.kubernetes;
    let phase = decision.status.map(|status| status.phase).filter(|phase| *phase != job.status.phase);
    add(
        Section::Changed,
        describe(&decision.effects).chain(phase.map(|phase| format!("set the phase to {phase}"))).collect(),
    );
    if !job.status.phase.is_final() && job.status.phase != Phase::ValidationFailed {
        let mut unstarted = RayJob { status: Default::default(), ..job.clone() };
        unstarted.metadata.annotations.edit(|all| all.remove(keys::ATTEMPT));
        match render::job(&unstarted, config, modes) {
            Ok(rendering) => add(Section::Different, differences::of_job(&live::spec_of(&job.spec), &rendering)),
            Err(cause) => add(Section::Refused, vec![cause]),
        }
    }
    Ok(())
}

async fn check_cluster(
    live: &Live,
    cluster: &RayCluster,
    spec: &RayClusterSpec,
    config: &Config,
    findings: &mut Findings,
) -> Result<()> {
    let violations = cluster::violations(cluster, spec, config);
    let mut add = |section, lines: Vec<String>| findings.add(section, "RayCluster", &cluster.metadata, lines);
    if !violations.is_empty() {
        add(Section::Refused, vec![validate::describe(&violations)]);
        return Ok(());
    }
    add(Section::Changed, describe(&live.decide_cluster(cluster, config).await?.effects).collect());
    add(Section::Different, differences::of_cluster(spec).into_iter().collect());
    Ok(())
}

fn describe(effects: &[Effect]) -> impl Iterator<Item = String> {
    effects.iter().filter_map(|effect| match effect {
        Effect::Create(draft) => Some(format!("create {}", draft.target)),
        Effect::Patch(draft) if draft.body.get("spec").is_none() => Some(format!("annotate {}", draft.target)),
        Effect::Apply(draft) | Effect::Patch(draft) => Some(format!("update {}", draft.target)),
        Effect::Delete { target, .. } => Some(format!("delete {target}")),
        Effect::ConfirmAbsent(_) | Effect::Event(_) => None,
    })
}

async fn check_unserved(live: &Live, namespace: Option<&str>, findings: &mut Findings) -> Result<()> {
    let list = async |kind: &Kind, namespace| match live::list(&*live.api, kind, namespace, Filter::All).await {
        Err(error) if error.code == 404 => Ok(Vec::new()),
        Err(error) if error.code == 403 => {
            crate::output::warning(format_args!("could not look for {}s: {error}", kind.kind));
            Ok(Vec::new())
        }
        listed => listed,
    };
    for kind in ["RayService", "RayCronJob"] {
        for object in list(&Kind::known("ray.io/v1", kind), namespace).await? {
            findings.add(Section::Unserved, kind, &object.metadata, ["keep KubeRay for this namespace".to_owned()]);
        }
    }
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        for object in list(&Kind::known("admissionregistration.k8s.io/v1", kind), None).await? {
            let webhooks: Vec<serde_json::Value> = object.field("webhooks");
            // Kueue's webhooks have the same paths, so only the Service that they call tells KubeRay's apart.
            let calls_kuberay = |hook: &serde_json::Value| {
                let service = &hook["clientConfig"]["service"];
                service["path"].as_str().is_some_and(|path| path.contains("-ray-io-"))
                    && service["name"].as_str().is_some_and(|name| !name.contains("kueue"))
            };
            let advice = "it calls KubeRay, and would block every write once that has stopped; delete it";
            findings.add(
                Section::Unserved,
                kind,
                &object.metadata,
                webhooks.iter().any(calls_kuberay).then(|| advice.to_owned()),
            );
        }
    }
    Ok(())
}
