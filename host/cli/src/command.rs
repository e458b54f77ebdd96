//! The command line.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser, Subcommand};
use rayprism_runtime::compile;

use crate::output::Format;
use crate::{check, explain, mode, operator, reference, render};

const EXAMPLES: &str = "\
Examples:
  rayprism crds | kubectl apply -f -     install the resource types
  rayprism operator                      run against the current kubeconfig
  rayprism render job.yaml               see what a manifest leads to
  rayprism explain my-job                see why a job is where it is
  rayprism mode new MyMode               start a submission mode of your own";

/// A Kubernetes operator for Ray jobs, with submission modes in WebAssembly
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
    /// Print the CustomResourceDefinitions
    Crds {
        /// Only this one
        #[arg(value_parser = ["rayjobs", "rayclusters", "submissionmodes"])]
        name: Option<String>,
    },
    /// Write, test and roll out submission modes
    #[command(subcommand)]
    Mode(mode::Command),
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
    let done = match Cli::parse_from(as_kuberay_takes_them(arguments)).command {
        Command::Operator(flags) => block_on(operator::run(*flags)),
        Command::Render(args) => render::run(&args),
        Command::Check(args) => return block_on(check::run(args)),
        Command::Explain(args) => block_on(explain::run(args)),
        Command::Crds { name } => {
            let is_wanted =
                |crd: &serde_json::Value| name.as_ref().is_none_or(|name| crd["spec"]["names"]["plural"] == **name);
            Format::Yaml.print_objects(rayprism_api::crd::all().into_iter().filter(is_wanted).collect())
        }
        Command::Mode(command) => return block_on(mode::run(command)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rayprism", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
        Command::Reference { resources: true } => reference::resources(),
        Command::Reference { resources: false } => reference::commands(Cli::command()),
        Command::CompileGuest => match compile::child_main() {
            Ok(()) => Ok(()),
            Err(cause) => {
                eprintln!("{cause}");
                return Ok(ExitCode::FAILURE);
            }
        },
    };
    done.map(|()| ExitCode::SUCCESS)
}

/// One thread does all I/O. Guests and the compiler run beside it.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| anyhow!(error))?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// KubeRay's chart runs `/manager`, and Go takes a long flag with one dash too.
fn as_kuberay_takes_them(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments.first().is_some_and(|program| Path::new(program).ends_with("manager"))
        && arguments.get(1).is_none_or(|first| first.to_string_lossy().starts_with('-'))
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
