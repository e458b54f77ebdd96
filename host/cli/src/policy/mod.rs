//! `rayprism policy`: a policy's life, from scaffold to audit.

mod audit;
mod install;
mod list;
mod scaffold;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use rayprism_runtime::{Limits, Role, harness};

use crate::guest::{self, build, push};
use crate::live::Connection;
use crate::local::Host;
use crate::output::{print, print_table};

#[derive(clap::Subcommand)]
pub enum Command {
    New(scaffold::Args),
    /// Build the policy in this folder into dist/policy.wasm
    Build,
    /// Run a policy's case files and the conformance suite, under wasmtime
    Test {
        /// The component, or the name of a built-in policy [default: build the policy in this folder]
        #[arg(value_name = "FILE")]
        component: Option<PathBuf>,
        /// The folder of case files
        #[arg(long, value_name = "FOLDER", default_value = "cases")]
        cases: PathBuf,
        /// Rewrite each case to expect what the policy gives
        #[arg(long)]
        bless: bool,
    },
    /// Run one case on the policy that answers on standard input, as the SDKs do for pytest and Node
    #[command(hide = true)]
    Drive {
        case: PathBuf,
        #[arg(long)]
        bless: bool,
    },
    /// Say what a component is
    Inspect {
        /// A component, or the name of a built-in policy
        #[arg(value_name = "FILE")]
        component: PathBuf,
    },
    Install(install::Args),
    /// Push a component to an OCI registry, with the login in Docker's config.json
    #[command(after_help = "Example:\n  rayprism policy push dist/policy.wasm registry.example.com/policies/mine:1.0")]
    Push(push::Args),
    /// List the cluster's policies, in the order in which they run
    List(Connection),
    Audit(audit::Args),
}

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::New(args) => scaffold::run(&args)?,
        Command::Build => print(build::run(&Host::new()?, Role::Policy)?.display())?,
        Command::Test {
            component,
            cases,
            bless,
        } => {
            let host = Host::new()?;
            let component = component.map_or_else(|| build::run(&host, Role::Policy), Ok)?;
            let report = harness::run_policy(&load(&host, &component)?, Limits::default(), &cases, bless)?;
            print(&report)?;
            return Ok(ExitCode::from(u8::from(report.failures() > 0)));
        }
        Command::Drive { case, bless } => harness::drive_policy(&case, bless)?,
        Command::Inspect { component } => inspect(&component)?,
        Command::Install(args) => install::run(&args).await?,
        Command::Push(args) => push::run(Role::Policy, &args).await?,
        Command::List(connection) => list::run(&connection).await?,
        Command::Audit(args) => return audit::run(&args).await,
    }
    Ok(ExitCode::SUCCESS)
}

fn load(host: &Host, path: &Path) -> Result<std::sync::Arc<rayprism_runtime::PolicyModule>> {
    host.load_policy(&guest::read_or_builtin(Role::Policy, path)?, &Limits::default())
        .with_context(|| path.display().to_string())
}

fn inspect(path: &Path) -> Result<()> {
    let module = load(&Host::new()?, path)?;
    let yes_or_no = |holds| if holds { "yes" } else { "no" }.to_owned();
    let rows = [
        ("Name", module.descriptor.name.clone()),
        ("Version", module.descriptor.version.clone()),
        ("Mutates", yes_or_no(module.descriptor.mutates)),
        ("Validates", yes_or_no(module.descriptor.validates)),
        ("Size", format!("{} bytes", module.size)),
        ("Digest", module.digest.to_string()),
    ];
    print_table(&rows.map(|(name, value)| vec![name.to_owned(), value]))
}
