//! `rayprism render`

use std::path::PathBuf;

use anyhow::{Context, Result};
use rayprism_api::manifest::Manifest;
use rayprism_core::{Config, render};
use serde_json::Value;

use crate::local::{Host, LocalModes, ModuleArg, Under, read_manifests};
use crate::operator::Behaviour;
use crate::output::{self, Format};
use crate::policies::{LocalPolicies, PolicyFiles};

/// With no cluster, validate a manifest and print every object that it leads to
#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 1 if anything is refused.\n\nExamples:\n  rayprism render job.yaml -o json\n  rayprism render job.yaml --module dist/mode.wasm\n  rayprism render jobs/*.yaml --policy policies.yaml >/dev/null"
)]
pub struct Args {
    /// RayJobs, RayClusters, RayServices, RayCronJobs and RayClusterPools, as YAML or JSON; - for standard input. RayPolicies among them apply, and other kinds are passed over
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// YAML documents, or one JSON List
    #[arg(short, long, default_value = "yaml")]
    output: Format,
    /// A guest, for the mode of that name or else of its own
    #[arg(long, value_name = "[NAME=]FILE")]
    module: Vec<ModuleArg>,
    #[command(flatten)]
    under: Under,
    #[command(flatten)]
    policies: PolicyFiles,
    #[command(flatten, next_help_heading = "As the operator is run")]
    behaviour: Behaviour,
}

pub async fn run(args: &Args) -> Result<()> {
    let (config, host) = (args.behaviour.config()?, Host::new()?);
    let (modes, spec) = (LocalModes::new(&host), args.under.spec()?);
    for ModuleArg { name, path } in &args.module {
        let (guest, _) = host.load_file(path, &spec.clone().unwrap_or_default())?;
        let own_name = guest.module.descriptor.name.clone();
        modes.add(
            name.as_ref()
                .or(spec.as_ref().map(|spec| &spec.mode))
                .unwrap_or(&own_name),
            guest,
        );
    }
    let (mut workloads, mut others) = (Vec::new(), Vec::new());
    for path in &args.files {
        let manifests = read_manifests(path)?;
        if manifests
            .iter()
            .all(|manifest| matches!(manifest, Manifest::Namespace(_)))
        {
            output::warning(format_args!("{} holds no RayJob and no RayCluster", path.display()));
        }
        for manifest in manifests {
            if manifest.is_workload() {
                workloads.push((path, manifest))
            } else {
                others.push(manifest)
            }
        }
    }
    let mut policies = LocalPolicies::default();
    policies.add(&host, &args.policies, others).await?;
    let (mut objects, mut pools) = (Vec::new(), Vec::new());
    workloads.sort_by_key(|(_, manifest)| !matches!(manifest, Manifest::Pool(_)));
    for (path, manifest) in &workloads {
        let rendered = render_one(manifest, &config, &modes, &policies, &mut pools);
        objects.extend(rendered.with_context(|| path.display().to_string())?);
    }
    args.output.print_objects(objects)
}

fn render_one(
    manifest: &Manifest,
    config: &Config,
    modes: &LocalModes,
    policies: &LocalPolicies,
    pools: &mut Vec<render::RenderedPool>,
) -> Result<Vec<Value>> {
    let (kind, metadata, rendering) = match manifest {
        Manifest::Job(job) => (
            "RayJob",
            &job.metadata,
            render::job(job, config, modes, policies, pools),
        ),
        Manifest::Pool(pool) => {
            let rendered = render::pool(pool, config, policies).inspect(|(_, pool)| pools.push(pool.clone()));
            (
                "RayClusterPool",
                &pool.metadata,
                rendered.map(|(rendering, _)| rendering),
            )
        }
        Manifest::Cluster(cluster) => (
            "RayCluster",
            &cluster.metadata,
            render::cluster(cluster, config, policies),
        ),
        Manifest::Service(service) => (
            "RayService",
            &service.metadata,
            render::service(service, config, policies),
        ),
        Manifest::CronJob(cron_job) => {
            let rendered = render::cron_job(cron_job, config, modes, policies, pools);
            ("RayCronJob", &cron_job.metadata, rendered)
        }
        Manifest::Policy(_) | Manifest::Namespace(_) => return Ok(Vec::new()),
    };
    let (subject, stored) = (format!("{kind} {}", metadata.name), render::stored(metadata));
    for policy in policies.skipped_for_unknown_labels(&stored) {
        let remedy = "Add that Namespace to the input if it has labels";
        output::warning(format_args!(
            "{subject}: RayPolicy {policy} does not select the namespace {}. {remedy}",
            stored.namespace
        ));
    }
    let rendering = rendering.context(subject.clone())?;
    rendering
        .mutations
        .iter()
        .for_each(|mutation| output::progress(format_args!("{subject}: {mutation}")));
    rendering
        .audited
        .iter()
        .for_each(|finding| output::progress(format_args!("{subject}: not enforced: {finding}")));
    rendering
        .warnings
        .iter()
        .for_each(|warning| output::warning(format_args!("{subject}: {}", warning.message)));
    match rendering.pool {
        Some(Ok(pool)) => output::progress(format_args!("{subject}: it takes a cluster from RayClusterPool {pool}")),
        Some(Err(cold_start)) => output::warning(format_args!("{subject}: it starts cold. {}", cold_start.message)),
        None => {}
    }
    Ok(rendering.objects)
}
