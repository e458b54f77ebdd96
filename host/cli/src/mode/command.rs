//! Defines the subcommands of `rayprism mode`, and runs the chosen one.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use rayprism_runtime::{Role, harness};

use super::{capture, diff, install, list, remove, repin, rollback, scaffold};
use crate::guest::cases::{self, CaseFile, CaseFolder};
use crate::guest::{OperatorLocation, build, inspect, push};
use crate::local::{Host, Under};

#[derive(clap::Subcommand)]
pub enum Command {
    New(scaffold::Args),
    /// Build the mode in this folder into a WebAssembly component, dist/mode.wasm
    Build,
    /// Test a mode against its case files and scenarios, and against the rules that every mode must follow
    Test(TestArgs),
    /// Run one case or scenario on the mode that answers on standard input, as the SDKs do for pytest and Node
    #[command(hide = true)]
    Drive(DriveArgs),
    /// Print a component's name, version and digest, and what it creates, looks up and calls
    Inspect {
        /// The component's .wasm file, or the name of a built-in mode
        #[arg(value_name = "FILE")]
        component: PathBuf,
    },
    Install(install::Args),
    /// Push a component to an OCI registry, with the login in Docker's config.json
    #[command(after_help = "Example:\n  rayprism mode push dist/mode.wasm registry.example.com/modes/mine:1.0")]
    Push(push::Args),
    /// List the cluster's modes, with their revisions, their namespaces and their numbers of jobs
    List(OperatorLocation),
    Capture(capture::Args),
    Diff(diff::Args),
    Repin(repin::Args),
    Rollback(rollback::Args),
    Remove(remove::Args),
}

#[derive(clap::Args)]
pub struct TestArgs {
    /// The component's .wasm file [default: build the mode in this folder]
    #[arg(value_name = "FILE")]
    component: Option<PathBuf>,
    #[command(flatten)]
    folder: CaseFolder,
    #[command(flatten)]
    under: Under,
}

#[derive(clap::Args)]
pub struct DriveArgs {
    #[command(flatten)]
    file: CaseFile,
    #[command(flatten)]
    under: Under,
}

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::New(args) => scaffold::run(&args)?,
        Command::Build => build::run(Role::Mode)?,
        Command::Test(args) => return test(args),
        Command::Drive(args) => drive(&args)?,
        Command::Inspect { component } => inspect::run(Role::Mode, &component)?,
        Command::Install(args) => install::run(&args).await?,
        Command::Push(args) => push::run(Role::Mode, &args).await?,
        Command::List(operator) => list::run(&operator).await?,
        Command::Capture(args) => capture::run(&args).await?,
        Command::Diff(args) => return diff::run(&args).await,
        Command::Repin(args) => repin::run(&args).await?,
        Command::Rollback(args) => rollback::run(&args).await?,
        Command::Remove(args) => remove::run(&args).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn test(args: TestArgs) -> Result<ExitCode> {
    let host = Host::new()?;
    let path = cases::component_to_test(&host, Role::Mode, args.component)?;
    let spec = args.under.spec()?;
    let guest = host.load_revision_from_file(&path, spec.as_ref())?;
    let builtins = cases::builtins(&host);
    let report = harness::run(&guest, spec.as_ref(), &builtins, &args.folder.cases, args.folder.bless)?;
    cases::print_report(&report)
}

fn drive(args: &DriveArgs) -> Result<()> {
    let host = Host::new()?;
    let spec = args.under.spec()?;
    harness::drive(&args.file.case, spec.as_ref(), &cases::builtins(&host), args.file.bless)?;
    Ok(())
}
