//! `rayprism render` prints the objects that the operator would create for a manifest.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rayprism_api::manifest::Manifest;
use rayprism_api::{Meta, Object, RayClusterPool};
use rayprism_core::render::{self, Refused, RenderedPool, Rendering};
use rayprism_core::{Config, LookUp, look_up_among};
use rayprism_runtime::Revision;
use serde_json::Value;

use crate::guest::grants::Granted;
use crate::local::{Documents, Host, LocalModes, ModuleArg, Under, mode_to_serve, needs_of_mode, read_documents};
use crate::operator::Behaviour;
use crate::output::{self, Format};
use crate::policies::{LocalPolicies, PolicyFiles};

const AFTER_HELP: &str = "\
The exit code is 1 if a manifest is invalid, or a policy denies it.

Examples:
  rayprism render job.yaml -o json
  rayprism render job.yaml --module dist/mode.wasm
  rayprism render jobs/*.yaml --policy policies.yaml >/dev/null";

/// Validate manifests and print the objects that the operator would create. Needs no cluster
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// YAML or JSON files with RayJobs, RayClusters, RayServices, RayCronJobs or RayClusterPools; - for standard input.
    /// RayPolicies in these files are applied, and guests can look up objects of any kind
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Print YAML documents, or one JSON List
    #[arg(short, long, default_value = "yaml")]
    output: Format,
    /// Use the component in FILE for the submission mode NAME [default NAME: the mode of --under, or else the
    /// component's own name]
    #[arg(long, value_name = "[NAME=]FILE")]
    module: Vec<ModuleArg>,
    #[command(flatten)]
    under: Under,
    #[command(flatten)]
    policies: PolicyFiles,
    #[command(flatten, next_help_heading = "As the operator is run")]
    behaviour: Behaviour,
}

/// Renders every workload in the files, and then prints all their objects. If any workload is invalid or denied, it
/// fails and prints no object.
pub async fn run(args: &Args) -> Result<()> {
    let config = args.behaviour.config()?;
    let host = Host::new()?;
    let modes = load_modes(&host, args)?;
    let input = Input::read(&args.files)?;
    let mut policies = LocalPolicies::default();
    let mut documents = input.objects;
    documents.extend(policies.add(&host, &args.policies, input.others).await?);

    let mut renderer = Renderer {
        config: &config,
        modes: &modes,
        policies: &policies,
        look_up: &|lookup| look_up_among(&documents, lookup),
        pools: Vec::new(),
    };
    let mut objects = Vec::new();
    for Workload { file, manifest } in &input.workloads {
        let rendered = renderer.render(manifest).with_context(|| file.display().to_string())?;
        objects.extend(rendered);
    }
    args.output.print_objects(objects)
}

/// Returns the built-in modes and those of `--module`.
fn load_modes<'a>(host: &'a Host, args: &Args) -> Result<LocalModes<'a>> {
    let modes = LocalModes::new(host);
    let spec = args.under.spec()?;
    for module in &args.module {
        let mut guest = host.load_revision_from_file(&module.path, spec.as_ref())?;
        if spec.is_none() {
            grant_declared_kinds(&mut guest);
        }
        let mode = mode_to_serve(module.name.as_deref(), spec.as_ref(), &guest);
        modes.add(&mode, Arc::new(guest));
    }
    Ok(modes)
}

/// Lets a guest that has no SubmissionMode create and look up whatever it declares.
fn grant_declared_kinds(guest: &mut Revision) {
    let needs = needs_of_mode(&guest.module.descriptor);
    let granted = Granted::from(guest.permissions.grants()).with_declared_kinds(&needs);
    guest.permissions.allowed_kinds = granted.allowed_kinds;
    guest.permissions.readable_kinds = granted.readable_kinds;
}

/// The manifests in all the files.
struct Input<'a> {
    /// Pools come first, so that a job can take a cluster from a pool in any file.
    workloads: Vec<Workload<'a>>,
    /// The RayPolicies and the Namespaces.
    others: Vec<Manifest>,
    /// The documents of every kind, for guests to look up.
    objects: Vec<Arc<Object>>,
}

struct Workload<'a> {
    file: &'a Path,
    manifest: Manifest,
}

impl<'a> Input<'a> {
    /// Reads the files, and warns of each that has neither a workload nor a RayPolicy.
    fn read(files: &'a [PathBuf]) -> Result<Self> {
        let mut pools = Vec::new();
        let mut other_workloads = Vec::new();
        let mut others = Vec::new();
        let mut all_objects = Vec::new();
        for file in files {
            let Documents { manifests, objects } = read_documents(file)?;
            all_objects.extend(objects);
            let has_no_ray_resource = manifests
                .iter()
                .all(|manifest| matches!(manifest, Manifest::Namespace(_)));
            if has_no_ray_resource {
                output::warning(format_args!("{} holds no RayJob and no RayCluster", file.display()));
            }
            for manifest in manifests {
                match manifest {
                    Manifest::Pool(_) => pools.push(Workload { file, manifest }),
                    _ if manifest.is_workload() => other_workloads.push(Workload { file, manifest }),
                    _ => others.push(manifest),
                }
            }
        }
        let workloads = pools.into_iter().chain(other_workloads).collect();
        Ok(Self {
            workloads,
            others,
            objects: all_objects,
        })
    }
}

struct Renderer<'a> {
    config: &'a Config,
    modes: &'a LocalModes<'a>,
    policies: &'a LocalPolicies,
    look_up: LookUp<'a>,
    /// The pools that have been rendered so far.
    pools: Vec<RenderedPool>,
}

impl Renderer<'_> {
    /// Returns the objects of one workload, and prints the notes and warnings about it.
    fn render(&mut self, manifest: &Manifest) -> Result<Vec<Value>> {
        let Self {
            config,
            modes,
            policies,
            look_up,
            ..
        } = *self;
        let subject;
        let rendered = match manifest {
            Manifest::Job(job) => {
                subject = Subject::new("RayJob", &job.metadata);
                render::job(job, config, modes, policies, &self.pools, look_up)
            }
            Manifest::Cluster(cluster) => {
                subject = Subject::new("RayCluster", &cluster.metadata);
                render::cluster(cluster, config, policies, look_up)
            }
            Manifest::Service(service) => {
                subject = Subject::new("RayService", &service.metadata);
                render::service(service, config, policies, look_up)
            }
            Manifest::CronJob(cron_job) => {
                subject = Subject::new("RayCronJob", &cron_job.metadata);
                render::cron_job(cron_job, config, modes, policies, &self.pools, look_up)
            }
            Manifest::Pool(pool) => {
                subject = Subject::new("RayClusterPool", &pool.metadata);
                self.render_pool(pool)
            }
            Manifest::Policy(_) | Manifest::Namespace(_) => return Ok(Vec::new()),
        };
        self.warn_of_skipped_policies(&subject);
        let rendering = rendered.with_context(|| subject.title.clone())?;
        print_notes(&subject.title, &rendering);
        Ok(rendering.objects)
    }

    /// Renders a pool, and keeps it for the jobs that follow.
    fn render_pool(&mut self, pool: &RayClusterPool) -> Result<Rendering, Refused> {
        let (rendering, rendered_pool) = render::pool(pool, self.config, self.policies, self.look_up)?;
        self.pools.push(rendered_pool);
        Ok(rendering)
    }

    fn warn_of_skipped_policies(&self, subject: &Subject) {
        let stored = render::stored(subject.metadata);
        for policy in self.policies.skipped_for_unknown_labels(&stored) {
            output::warning(format_args!(
                "{}: RayPolicy {policy} does not select the namespace {}. Add that Namespace to the input if it has \
                 labels",
                subject.title, stored.namespace
            ));
        }
    }
}

/// The workload that a message is about.
struct Subject<'a> {
    /// The kind and the name, such as `RayJob etl`.
    title: String,
    metadata: &'a Meta,
}

impl<'a> Subject<'a> {
    fn new(kind: &str, metadata: &'a Meta) -> Self {
        Self {
            title: format!("{kind} {}", metadata.name),
            metadata,
        }
    }
}

/// Says what policies did to a workload, what the operator would warn of, and whether a pool would serve it.
fn print_notes(subject: &str, rendering: &Rendering) {
    for mutation in &rendering.mutations {
        output::progress(format_args!("{subject}: {mutation}"));
    }
    for violation in &rendering.audited {
        output::progress(format_args!("{subject}: not enforced: {violation}"));
    }
    for warning in &rendering.warnings {
        output::warning(format_args!("{subject}: {}", warning.message));
    }
    match &rendering.pool {
        Some(Ok(pool)) => output::progress(format_args!("{subject}: it takes a cluster from RayClusterPool {pool}")),
        Some(Err(cold_start)) => output::warning(format_args!("{subject}: it starts cold. {}", cold_start.message)),
        None => {}
    }
}
