//! The command line.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use rayprism_runtime::compile;

use crate::output::Format;
use crate::{check, connect, explain, logs, mode, operator, plugin, policy, pool, reference, render};

const EXAMPLES: &str = "\
Examples:
  rayprism crds | kubectl apply -f -     install the resource types
  rayprism operator                      run against the current kubeconfig
  rayprism render job.yaml               see what a manifest leads to
  rayprism explain my-job                see why a job is where it is
  rayprism logs my-job                   read its log, even once its cluster is gone
  rayprism connect my-job                open its dashboard
  rayprism pool new job.yaml             keep clusters warm for that job
  rayprism mode new MyMode               start a submission mode of your own
  rayprism policy audit                  see which workloads break a policy";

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
    Render(render::Args),
    Check(check::Args),
    Explain(explain::Args),
    Logs(logs::Args),
    Connect(connect::Args),
    /// Print the CustomResourceDefinitions
    Crds {
        /// Only these
        #[arg(value_parser = ["rayjobs", "rayclusters", "rayservices", "raycronjobs", "rayclusterpools", "submissionmodes", "raypolicies"])]
        names: Vec<String>,
    },
    /// Write, test and roll out submission modes
    #[command(subcommand)]
    Mode(mode::Command),
    /// Write, test and roll out policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Keep clusters warm, so that jobs start in seconds
    #[command(subcommand)]
    Pool(pool::Command),
    /// Print a script that completes commands in your shell
    #[command(after_help = "Example:\n  source <(rayprism completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Print the reference pages of the manual
    #[command(hide = true)]
    Reference {
        #[arg(long)]
        resources: bool,
    },
    #[command(name = compile::CHILD_ARGUMENT, hide = true)]
    CompileGuest,
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let done = match plugin::parse::<Cli>(as_kuberay_takes_them(arguments)).command {
        Command::Operator(flags) => block_on(operator::run(*flags)),
        Command::Render(args) => block_on(render::run(&args)),
        Command::Check(args) => return block_on(check::run(args)),
        Command::Explain(args) => block_on(explain::run(args)),
        Command::Logs(args) => block_on(logs::run(args)),
        Command::Connect(args) => return block_on(connect::run(args)),
        Command::Crds { names } => {
            let is_wanted = |crd: &serde_json::Value| {
                names.is_empty() || names.iter().any(|name| crd["spec"]["names"]["plural"] == **name)
            };
            Format::Yaml.print_objects(rayprism_api::crd::all().into_iter().filter(is_wanted).collect())
        }
        Command::Mode(command) => return block_on(mode::run(command)),
        Command::Policy(command) => return block_on(policy::run(command)),
        Command::Pool(command) => pool::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rayprism", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
        Command::Reference { resources: true } => reference::resources(),
        Command::Reference { resources: false } => reference::commands(Cli::command()),
        Command::CompileGuest => {
            let compiled = compile::child_main().inspect_err(|cause| eprintln!("{cause:#}"));
            return Ok(ExitCode::from(u8::from(compiled.is_err())));
        }
    };
    done.map(|()| ExitCode::SUCCESS)
}

/// One thread does all I/O. Guests and the compiler run beside it.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// KubeRay's chart runs `/manager`, and Go takes a long flag with one dash too.
fn as_kuberay_takes_them(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments
        .first()
        .is_some_and(|program| Path::new(program).ends_with("manager"))
        && arguments
            .get(1)
            .is_none_or(|first| first.to_string_lossy().starts_with('-'))
    {
        arguments.insert(1, "operator".into());
    }
    if arguments.get(1).is_some_and(|command| command == "operator") {
        for argument in &mut arguments {
            if let [b'-', b'a'..=b'z', _, ..] = argument.as_encoded_bytes() {
                *argument = ["-".as_ref(), argument.as_os_str()].into_iter().collect();
            }
        }
    }
    arguments
}
