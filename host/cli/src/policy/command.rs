//! Defines the subcommands of `rayprism policy`, and runs the chosen one.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rayprism_runtime::{Limits, Role, harness};

use super::{audit, install, list, scaffold};
use crate::guest::cases::{self, CaseFile, CaseFolder};
use crate::guest::{build, inspect, push};
use crate::live::Connection;
use crate::local::{Host, read_component_or_builtin};

#[derive(clap::Subcommand)]
pub enum Command {
    New(scaffold::Args),
    /// Build the policy in this folder into a WebAssembly component, dist/policy.wasm
    Build,
    /// Test a policy against its case files and scenarios, and against the rules that every policy must follow
    Test(TestArgs),
    /// Run one case or scenario on the policy that answers on standard input, as the SDKs do for pytest and Node
    #[command(hide = true)]
    Drive(CaseFile),
    /// Print a component's name, version and digest, whether it mutates, validates or supervises, and what it needs
    Inspect {
        /// The component's .wasm file, or the name of a built-in policy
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

#[derive(clap::Args)]
pub struct TestArgs {
    /// The component's .wasm file, or the name of a built-in policy [default: build the policy in this folder]
    #[arg(value_name = "FILE")]
    component: Option<PathBuf>,
    #[command(flatten)]
    folder: CaseFolder,
}

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::New(args) => scaffold::run(&args)?,
        Command::Build => build::run(Role::Policy)?,
        Command::Test(args) => return test(args),
        Command::Drive(file) => harness::drive_policy(&file.case, &cases::builtins(&Host::new()?), file.bless)?,
        Command::Inspect { component } => inspect::run(Role::Policy, &component)?,
        Command::Install(args) => install::run(&args).await?,
        Command::Push(args) => push::run(Role::Policy, &args).await?,
        Command::List(connection) => list::run(&connection).await?,
        Command::Audit(args) => return audit::run(&args).await,
    }
    Ok(ExitCode::SUCCESS)
}

fn test(args: TestArgs) -> Result<ExitCode> {
    let host = Host::new()?;
    let path = cases::component_to_test(&host, Role::Policy, args.component)?;
    let component = read_component_or_builtin(Role::Policy, &path)?;
    let limits = Limits::default();
    let module = host
        .load_policy(&component, &limits)
        .with_context(|| path.display().to_string())?;
    let builtins = cases::builtins(&host);
    let report = harness::run_policy(&module, limits, &builtins, &args.folder.cases, args.folder.bless)?;
    cases::print_report(&report)
}
