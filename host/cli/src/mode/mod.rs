//! `rayprism mode`: a submission mode's life, from scaffold to rollout.

mod build;
mod install;
mod jobs;
mod redact;
mod scaffold;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use rayprism_api::condition::READY;
use rayprism_api::mode::{SubmissionModeSpec, SubmissionModeStatus};
use rayprism_api::object::Kind;
use rayprism_operator::api::Filter;
use rayprism_operator::modes::oci;
use rayprism_runtime::{builtin, harness};

use crate::live::{self, Connection};
use crate::local::{Host, Under};
use crate::output::{print, print_table, progress};

#[derive(clap::Subcommand)]
pub enum Command {
    New(scaffold::Args),
    /// Build the mode in this folder into dist/mode.wasm
    Build,
    /// Run a mode's case files and the conformance suite, under wasmtime
    Test {
        /// The component [default: build the mode in this folder]
        #[arg(value_name = "FILE")]
        component: Option<PathBuf>,
        /// The folder of case files
        #[arg(long, value_name = "FOLDER", default_value = "cases")]
        cases: PathBuf,
        /// Rewrite each case to expect what the mode gives
        #[arg(long)]
        bless: bool,
        #[command(flatten)]
        under: Under,
    },
    /// Say what a component is
    Inspect {
        /// A component, or the name of a built-in mode
        #[arg(value_name = "FILE")]
        component: PathBuf,
    },
    Install(install::Args),
    /// Push a component to an OCI registry, with the login in Docker's config.json
    #[command(after_help = "Example:\n  rayprism mode push dist/mode.wasm registry.example.com/modes/mine:1.0")]
    Push {
        /// The component
        #[arg(value_name = "FILE")]
        component: PathBuf,
        /// Where to push it
        reference: String,
        /// Use plain HTTP
        #[arg(long)]
        insecure: bool,
    },
    /// List the cluster's modes
    List(Connection),
    Capture(jobs::Capture),
    Diff(jobs::Diff),
    Repin(jobs::Repin),
}

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::New(args) => scaffold::run(&args)?,
        Command::Build => print(build::run(&Host::new()?)?.display())?,
        Command::Test { component, cases, bless, under } => {
            let host = Host::new()?;
            let component = component.map_or_else(|| build::run(&host), Ok)?;
            let report =
                harness::run(&host.load_file(&component, &under.spec()?.unwrap_or_default())?.0, &cases, bless)?;
            print(&report)?;
            return Ok(ExitCode::from(u8::from(report.failures() > 0)));
        }
        Command::Inspect { component } => inspect(&component)?,
        Command::Install(args) => install::run(&args).await?,
        Command::Push { component, reference, insecure } => push(&component, &reference, insecure).await?,
        Command::List(connection) => list(&connection).await?,
        Command::Capture(args) => args.run().await?,
        Command::Diff(args) => return args.run().await,
        Command::Repin(args) => args.run().await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn inspect(path: &std::path::Path) -> Result<()> {
    let host = Host::new()?;
    let module = match path.to_str().and_then(builtin::component).filter(|_| !path.is_file()) {
        Some(component) => host.builtin(component)?.module,
        None => host.load_file(path, &SubmissionModeSpec::default())?.0.module,
    };
    let kinds: Vec<_> = module.descriptor.kinds.iter().map(Kind::to_string).collect();
    let rows = [
        ("Name", module.descriptor.name.clone()),
        ("Version", module.descriptor.version.clone()),
        ("Creates", if kinds.is_empty() { "nothing".to_owned() } else { kinds.join(", ") }),
        ("Job id from", format!("{:?}", module.descriptor.job_id).to_lowercase()),
        ("Size", format!("{} bytes", module.size)),
        ("Digest", module.digest.to_string()),
    ];
    print_table(&rows.map(|(name, value)| vec![name.to_owned(), value]))
}

async fn push(path: &std::path::Path, reference: &str, insecure: bool) -> Result<()> {
    let (guest, component) = Host::new()?.load_file(path, &SubmissionModeSpec::default())?;
    let folder =
        std::env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let config = folder.and_then(|folder| std::fs::read(folder.join("config.json")).ok());
    let credentials =
        config.and_then(|config| oci::credentials(&config, reference)).unwrap_or(oci::Credentials::Anonymous);
    progress(format_args!("Pushing to {reference}; this is the source for a SubmissionMode:"));
    oci::push(reference, insecure, &credentials, component.into()).await.map_err(|cause| anyhow!(cause))?;
    print(format_args!("oci:\n  reference: {reference}\n  digest: {}", guest.module.digest))
}

async fn list(connection: &Connection) -> Result<()> {
    let modes = match live::list(&connection.client().await?, &Kind::SUBMISSION_MODE, None, Filter::All).await {
        Err(error) if error.code == 404 => Vec::new(),
        listed => listed?,
    };
    let mut rows =
        vec![["MODE", "SERVED BY", "NAMESPACES", "VERSION", "REVISION", "JOBS", "STATE"].map(String::from).to_vec()];
    let mut replaced = Vec::new();
    for mode in &modes {
        let (spec, status): (SubmissionModeSpec, SubmissionModeStatus) = (mode.field("spec"), mode.field("status"));
        let scope = if spec.namespace_selector.is_some() { "some" } else { "all" };
        replaced.extend(spec.namespace_selector.is_none().then(|| spec.mode.clone()));
        let mut row = |version: &str, revision: &str, jobs: i32, state: &str| {
            rows.push(
                [&spec.mode, &mode.metadata.name, scope, version, revision, &jobs.to_string(), state]
                    .map(String::from)
                    .to_vec(),
            );
        };
        match status.conditions.get(READY) {
            Some(ready) if ready.status != "True" || spec.disabled => {
                row("", "", 0, format!("{}: {}", ready.reason, ready.message).trim_end_matches(": "))
            }
            Some(_) => {}
            None => row("", "", 0, "no operator has loaded it"),
        }
        for revision in &status.revisions {
            let roles = [(&status.revision, "serving"), (&status.canary_revision, "canary")];
            let role =
                roles.iter().find(|(name, _)| **name == revision.name).map_or("kept for its jobs", |(_, role)| role);
            row(&revision.version, &revision.name, revision.jobs, role);
        }
    }
    let defaults = builtin::names().filter(|name| !replaced.iter().any(|replaced| replaced == name));
    rows.extend(defaults.map(|name| [name, "(built in)", "all", "", "", "", "serving"].map(String::from).to_vec()));
    print_table(&rows)
}
