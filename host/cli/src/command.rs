//! Defines the top level of the command line, and runs the chosen command.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use rayprism_runtime::compile;

use crate::local::CompileTime;
use crate::output::Format;
use crate::{check, connect, explain, logs, mode, operator, plugin, policy, pool, reference, render};

const EXAMPLES: &str = "\
Examples:
  rayprism crds | kubectl apply -f -     install the resource types
  rayprism operator                      run against the current kubeconfig
  rayprism render job.yaml               see the objects that a manifest would create
  rayprism explain my-job                see what a job waits for, or why it failed
  rayprism logs my-job                   read its log, even once its cluster is gone
  rayprism connect my-job                open its dashboard
  rayprism pool new job.yaml             keep clusters warm for that job
  rayprism mode new MyMode               start a submission mode of your own
  rayprism policy audit                  see which workloads break a policy";

const CRD_NAMES: [&str; 7] = [
    "rayjobs",
    "rayclusters",
    "rayservices",
    "raycronjobs",
    "rayclusterpools",
    "submissionmodes",
    "raypolicies",
];

/// A Kubernetes operator for Ray jobs, with submission modes and policies in WebAssembly
#[derive(Parser)]
#[command(name = "rayprism", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Operator(Box<operator::Flags>),
    Render {
        #[command(flatten)]
        args: render::Args,
        #[command(flatten)]
        compile_time: CompileTime,
    },
    Check {
        #[command(flatten)]
        args: check::Args,
        #[command(flatten)]
        compile_time: CompileTime,
    },
    Explain(explain::Args),
    Logs(logs::Args),
    Connect(connect::Args),
    /// Print the CustomResourceDefinitions
    Crds {
        /// The CRDs to print [default: all]
        #[arg(value_parser = CRD_NAMES)]
        names: Vec<String>,
    },
    /// Write, test and roll out submission modes, which decide how a job is submitted to Ray
    Mode {
        #[command(subcommand)]
        command: mode::Command,
        #[command(flatten)]
        compile_time: CompileTime,
    },
    /// Write, test and roll out policies, which change or deny Ray workloads
    Policy {
        #[command(subcommand)]
        command: policy::Command,
        #[command(flatten)]
        compile_time: CompileTime,
    },
    /// Keep clusters warm, so that jobs start in seconds
    #[command(subcommand)]
    Pool(pool::Command),
    /// Print a script that completes commands in your shell
    #[command(after_help = "Example:\n  source <(rayprism completions bash)")]
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
    /// Print the manual's page on commands
    #[command(hide = true)]
    Reference {
        /// Print the page on resources instead
        #[arg(long)]
        resources: bool,
    },
    // The program starts itself with this command, to compile a guest in a process that it can limit and end.
    #[command(name = compile::CHILD_ARGUMENT, hide = true)]
    CompileGuest,
}

/// Parses the process's arguments, of which the first is the program, and runs the command that they name.
pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let cli: Cli = plugin::parse(operator::translate_kuberay_arguments(arguments));
    if let Command::Render { compile_time, .. }
    | Command::Check { compile_time, .. }
    | Command::Mode { compile_time, .. }
    | Command::Policy { compile_time, .. } = &cli.command
    {
        compile_time.apply();
    }
    match cli.command {
        Command::Operator(flags) => block_on(operator::run(*flags))?,
        Command::Render { args, .. } => block_on(render::run(&args))?,
        Command::Check { args, .. } => return block_on(check::run(&args)),
        Command::Explain(args) => block_on(explain::run(args))?,
        Command::Logs(args) => block_on(logs::run(&args))?,
        Command::Connect(args) => return block_on(connect::run(&args)),
        Command::Crds { names } => print_crds(&names)?,
        Command::Mode { command, .. } => return block_on(mode::run(command)),
        Command::Policy { command, .. } => return block_on(policy::run(command)),
        Command::Pool(command) => pool::run(command)?,
        Command::Completions { shell } => print_completions(shell)?,
        Command::Reference { resources: true } => reference::print_resources()?,
        Command::Reference { resources: false } => reference::print_commands(Cli::command())?,
        Command::CompileGuest => return Ok(compile_guest()),
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs an async command. One thread does all I/O, while guests and the compiler run beside it.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    // To drop the runtime would wait for any blocking task that still runs.
    runtime.shutdown_background();
    result
}

/// Prints the CRDs with these plural names, or all of them if no name is given.
fn print_crds(names: &[String]) -> Result<()> {
    let mut crds = Vec::from(rayprism_api::crd::all());
    if !names.is_empty() {
        crds.retain(|crd| names.iter().any(|name| crd["spec"]["names"]["plural"] == **name));
    }
    Format::Yaml.print_objects(crds)
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if a write fails, so it gets a buffer and not the standard output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rayprism", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(())
}

fn compile_guest() -> ExitCode {
    match compile::child_main() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // The parent process puts this text into its own message, so it has no "error:" before it.
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
