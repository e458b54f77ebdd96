//! `rayprism mode`: a submission mode's life, from scaffold to rollout.

mod install;
mod jobs;
mod list;
mod redact;
mod remove;
mod repin;
mod rollback;
mod scaffold;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rayprism_api::Kind;
use rayprism_runtime::{Limits, Permissions, Role, harness};

use crate::guest::rollout::OperatorLocation;
use crate::guest::{self, build, push};
use crate::local::{Host, Under};
use crate::output::{print, print_table};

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
    /// Run one case on the mode that answers on standard input, as the SDKs do for pytest and Node
    #[command(hide = true)]
    Drive {
        case: PathBuf,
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
    Push(push::Args),
    /// List the cluster's modes: what serves each, where, and for how many jobs
    List(OperatorLocation),
    Capture(jobs::Capture),
    Diff(jobs::Diff),
    Repin(repin::Args),
    Rollback(rollback::Args),
    Remove(remove::Args),
}

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::New(args) => scaffold::run(&args)?,
        Command::Build => print(build::run(&Host::new()?, Role::Mode)?.display())?,
        Command::Test {
            component,
            cases,
            bless,
            under,
        } => {
            let host = Host::new()?;
            let component = component.map_or_else(|| build::run(&host, Role::Mode), Ok)?;
            let report = harness::run(
                &host.load_file(&component, &under.spec()?.unwrap_or_default())?.0,
                &cases,
                bless,
            )?;
            print(&report)?;
            return Ok(ExitCode::from(u8::from(report.failures() > 0)));
        }
        Command::Drive { case, bless, under } => {
            harness::drive(&case, &Permissions::from(&under.spec()?.unwrap_or_default()), bless)?;
        }
        Command::Inspect { component } => inspect(&component)?,
        Command::Install(args) => install::run(&args).await?,
        Command::Push(args) => push::run(Role::Mode, &args).await?,
        Command::List(operator) => list::run(&operator).await?,
        Command::Capture(args) => args.run().await?,
        Command::Diff(args) => return args.run().await,
        Command::Repin(args) => args.run().await?,
        Command::Rollback(args) => args.run().await?,
        Command::Remove(args) => args.run().await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn inspect(path: &std::path::Path) -> Result<()> {
    let component = guest::read_or_builtin(Role::Mode, path)?;
    let module = Host::new()?
        .load(&component, &Limits::default())
        .with_context(|| path.display().to_string())?;
    let kinds: Vec<_> = module.descriptor.kinds.iter().map(Kind::to_string).collect();
    let rows = [
        ("Name", module.descriptor.name.clone()),
        ("Version", module.descriptor.version.clone()),
        (
            "Creates",
            if kinds.is_empty() {
                "nothing".to_owned()
            } else {
                kinds.join(", ")
            },
        ),
        ("Job id from", format!("{:?}", module.descriptor.job_id).to_lowercase()),
        ("Size", format!("{} bytes", module.size)),
        ("Digest", module.digest.to_string()),
    ];
    print_table(&rows.map(|(name, value)| vec![name.to_owned(), value]))
}
