//! `rayprism pool new` derives a RayClusterPool from a RayJob.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayprism_api::job::mode_of;
use rayprism_api::manifest::{self, Manifest};
use rayprism_api::{Kind, Meta, RayJob, keys};
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::policy::NoPolicies;
use rayprism_core::{Config, no_lookups, render};
use serde_json::{Value, json};

use crate::local::{Host, LocalModes, read_documents};
use crate::output::{self, Format};

const EXAMPLES: &str = "\
Examples:
  rayprism pool new job.yaml --replicas 3 | kubectl apply -f -
  kubectl get rayjob etl -o yaml | rayprism pool new - --head-only";

/// These annotations change how Ray starts, so a pool needs the same ones as its job.
const STARTUP_ANNOTATIONS: [&str; 3] = [keys::FT_ENABLED, keys::OVERWRITE_COMMAND, keys::STORAGE_NAMESPACE];
/// The manifest reader ends the name of a job that has `generateName` with this.
const GENERATED_SUFFIX: &str = "xxxxx";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a RayClusterPool whose clusters fit the RayJob in a file
    #[command(after_help = EXAMPLES)]
    New(NewArgs),
}

#[derive(clap::Args)]
pub struct NewArgs {
    /// A file with one RayJob, as YAML or JSON; - for standard input
    file: PathBuf,
    /// How many unused clusters to keep running
    #[arg(long, value_name = "N", default_value = "1")]
    replicas: u16,
    /// Keep only the head Pods running. A job's workers start when the job takes a cluster
    #[arg(long)]
    head_only: bool,
    /// The pool's name [default: the job's]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(Command::New(args): Command) -> Result<()> {
    let job = read_single_job(&args.file)?;
    let file_name = || args.file.display().to_string();
    let pool = pool_for(&job, &args).with_context(file_name)?;
    check_job_would_use(&job, &pool).with_context(file_name)?;
    Format::Yaml.print_objects(vec![pool])
}

fn read_single_job(path: &Path) -> Result<RayJob> {
    let mut jobs = Vec::new();
    for manifest in read_documents(path)?.manifests {
        if let Manifest::Job(job) = manifest {
            jobs.push(*job);
        }
    }
    if jobs.len() != 1 {
        bail!(
            "{} holds {} RayJobs, and a pool is made from one",
            path.display(),
            jobs.len()
        );
    }
    Ok(jobs.remove(0))
}

/// Returns the manifest of a pool with the job's cluster spec, less its worker groups under `--head-only`. It fails if
/// the job has no cluster of its own.
fn pool_for(job: &RayJob, args: &NewArgs) -> Result<Value> {
    let mut job_spec = job.spec.value();
    let selects_cluster = !job_spec["clusterSelector"].is_null();
    let mut cluster_spec = match job_spec["rayClusterSpec"].take() {
        Value::Object(cluster_spec) if !selects_cluster => cluster_spec,
        _ => bail!(
            "RayJob {} has no cluster of its own, so it would take none from a pool",
            job.metadata.name
        ),
    };
    if args.head_only {
        cluster_spec.remove("workerGroupSpecs");
    }
    let Kind { api_version, kind } = Kind::RAY_CLUSTER_POOL;
    Ok(json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": pool_metadata(&job.metadata, args),
        "spec": {"replicas": args.replicas, "rayClusterSpec": cluster_spec},
    }))
}

fn pool_metadata(job: &Meta, args: &NewArgs) -> Meta {
    // Policies select by labels, so the pool gets the job's. A pool with Kueue's label would be invalid.
    let mut labels = job.labels.to_map();
    labels.remove(keys::KUEUE_QUEUE);
    let mut annotations = job.annotations.to_map();
    annotations.retain(|key, _| STARTUP_ANNOTATIONS.contains(&key.as_str()));
    let name = args.name.as_deref().unwrap_or_else(|| default_pool_name(job));
    Meta {
        name: name.to_owned(),
        namespace: job.namespace.clone(),
        labels: labels.into(),
        annotations: annotations.into(),
        ..Meta::default()
    }
}

/// Returns the name of the pool that the job asks for, or else the job's own name without any generated suffix.
fn default_pool_name(job: &Meta) -> &str {
    match job.annotation(keys::POOL) {
        Some("none") | None => job.name.trim_end_matches(GENERATED_SUFFIX).trim_end_matches('-'),
        Some(pool) => pool,
    }
}

/// Fails unless the pool is valid and the job would take a cluster from it, with the default config and no policies. If
/// the job's mode is not built in, it checks only the pool, and warns.
fn check_job_would_use(job: &RayJob, pool: &Value) -> Result<()> {
    let config = Config::default();
    let host = Host::new()?;
    let Some(Manifest::Pool(pool)) = manifest::read(&pool.to_string())?.pop() else {
        bail!("the pool cannot be read back")
    };
    let (_, rendered_pool) =
        render::pool(&pool, &config, &NoPolicies, &no_lookups).context("its pool would be refused")?;

    let modes = LocalModes::new(&host);
    let mode = mode_of(job);
    if let Resolution::Unknown { .. } = modes.current(job, &mode) {
        output::warning(format_args!(
            "{mode} is not built in. `rayprism render` with --module tells whether it can use the pool"
        ));
        return Ok(());
    }
    let rendering = render::job(job, &config, &modes, &NoPolicies, &[rendered_pool], &no_lookups)?;
    if let Some(Err(cold_start)) = rendering.pool {
        bail!(
            "RayJob {} would take no cluster from a pool. {}",
            job.metadata.name,
            cold_start.message
        );
    }
    Ok(())
}
