//! `rayprism pool`

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rayprism_api::manifest::{self, Manifest};
use rayprism_api::{Kind, RayJob, keys};
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::policy::NoPolicies;
use rayprism_core::{Config, render};
use serde_json::{Value, json};

use crate::local::{Host, LocalModes, read_manifests};
use crate::output::{self, Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the RayClusterPool that serves the RayJob in a file
    #[command(
        after_help = "Examples:\n  rayprism pool new job.yaml --replicas 3 | kubectl apply -f -\n  kubectl get rayjob etl -o yaml | rayprism pool new - --head-only"
    )]
    New(New),
}

#[derive(clap::Args)]
pub struct New {
    /// One RayJob, as YAML or JSON; - for standard input
    file: PathBuf,
    /// How many unused clusters to keep
    #[arg(long, value_name = "N", default_value = "1")]
    replicas: u16,
    /// Keep only heads warm. A job's workers start when it takes one
    #[arg(long)]
    head_only: bool,
    /// The pool's name [default: the job's]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(Command::New(args): Command) -> Result<()> {
    let jobs = read_manifests(&args.file)?
        .into_iter()
        .filter_map(|it| if let Manifest::Job(job) = it { Some(job) } else { None });
    let pool = match &Vec::from_iter(jobs)[..] {
        [job] => pool_for(job, &args).and_then(|pool| check(job, &pool).map(|()| pool)),
        jobs => bail!(
            "{} holds {} RayJobs, and a pool is made from one",
            args.file.display(),
            jobs.len()
        ),
    };
    Format::Yaml.print_objects(vec![pool.with_context(|| args.file.display().to_string())?])
}

fn pool_for(
    RayJob {
        metadata: job, spec, ..
    }: &RayJob,
    args: &New,
) -> Result<Value> {
    let mut spec = spec.value();
    let is_selected = !spec["clusterSelector"].is_null();
    let Some(cluster) = spec["rayClusterSpec"].as_object_mut().filter(|_| !is_selected) else {
        bail!(
            "RayJob {} has no cluster of its own, so it would take none from a pool",
            job.name
        );
    };
    args.head_only.then(|| cluster.remove("workerGroupSpecs"));
    // Policies select by labels, and these annotations change how Ray starts.
    let (mut labels, mut annotations) = (job.labels.to_map(), job.annotations.to_map());
    labels.remove(keys::KUEUE_QUEUE);
    annotations.retain(|key, _| [keys::FT_ENABLED, keys::OVERWRITE_COMMAND, keys::STORAGE_NAMESPACE].contains(&&**key));
    let name = args
        .name
        .as_deref()
        .or(job.annotation(keys::POOL).filter(|name| *name != "none"));
    // A job with `generateName` has been given a placeholder.
    let name = name
        .unwrap_or(job.name.trim_end_matches("xxxxx").trim_end_matches('-'))
        .to_owned();
    let (namespace, labels, annotations) = (job.namespace.clone(), labels.into(), annotations.into());
    let metadata = rayprism_api::Meta {
        name,
        namespace,
        labels,
        annotations,
        ..Default::default()
    };
    let (Kind { api_version, kind }, spec) = (
        Kind::RAY_CLUSTER_POOL,
        json!({"replicas": args.replicas, "rayClusterSpec": cluster}),
    );
    Ok(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
}

/// A pool that the job would never take from only costs money.
fn check(job: &RayJob, pool: &Value) -> Result<()> {
    let (config, host) = (Config::default(), Host::new()?);
    let Some(Manifest::Pool(pool)) = manifest::read(&pool.to_string())?.pop() else {
        bail!("the pool cannot be read back")
    };
    let (_, pool) = render::pool(&pool, &config, &NoPolicies).context("its pool would be refused")?;
    let (modes, mode) = (LocalModes::new(&host), rayprism_api::job::mode_of(job));
    if let Resolution::Unknown { .. } = modes.current(job, &mode) {
        let remedy = "`rayprism render` with --module tells whether it can use the pool";
        output::warning(format_args!("{mode} is not built in. {remedy}"));
    } else if let Some(Err(cold_start)) = render::job(job, &config, &modes, &NoPolicies, &[pool])?.pool {
        bail!(
            "RayJob {} would take no cluster from a pool. {}",
            job.metadata.name,
            cold_start.message
        );
    }
    Ok(())
}
