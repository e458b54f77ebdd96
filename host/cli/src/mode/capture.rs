//! `rayprism mode capture` turns a running job into a case file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayprism_runtime::harness::{Case, Outcome};

use super::redact::redact_snapshot;
use super::snapshot::{Captured, Snapshotter};
use crate::guest::OperatorLocation;
use crate::live::NamespaceFlag;
use crate::output::print;

/// Save what a running job's mode sees as a test case, with environment values redacted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rayprism mode capture my-job -n team-a -o cases/stuck.yaml")]
pub struct Args {
    /// The RayJob's name
    job: String,
    #[command(flatten)]
    namespace: NamespaceFlag,
    /// The file to write; - for standard output [default: cases/JOB.yaml, or JOB.yaml if there is no such folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    operator: OperatorLocation,
}

/// Writes a case with a running job's redacted snapshot, which expects what the job's own guest answers to that
/// snapshot.
pub async fn run(args: &Args) -> Result<()> {
    let client = args.operator.connection.client()?;
    let namespace = args.namespace.resolve(&client);
    let mut snapshotter = Snapshotter::new(&args.operator, client, Some(&namespace)).await?;
    let job = snapshotter.live.job(&namespace, &args.job)?;
    let Captured { guest, snapshot } = snapshotter.capture(&job).await?;

    // The guest answers the redacted snapshot, so that the case passes and its plan repeats no redacted value.
    let snapshot = redact_snapshot(&snapshot)?;
    let (outcome, _usage) = Outcome::of(&guest, &snapshot);
    let case = Case {
        snapshot,
        expect: Some(outcome),
    };
    let text = case.to_yaml()?;

    let path = match &args.output {
        Some(path) if path.as_os_str() == "-" => return print(text.trim_end()),
        Some(path) => path.clone(),
        None => unused_default_path(&job.metadata.name)?,
    };
    std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    print(path.display())
}

/// Returns the path for a job's case if the user names none. It fails if a file is there already.
fn unused_default_path(job: &str) -> Result<PathBuf> {
    let file_name = format!("{job}.yaml");
    let cases = Path::new("cases");
    let path = if cases.is_dir() {
        cases.join(file_name)
    } else {
        PathBuf::from(file_name)
    };
    ensure!(
        !path.exists(),
        "{} exists; name it with -o to overwrite it",
        path.display()
    );
    Ok(path)
}
