//! `make bench`. Each run of a trial has a new local cluster, inside which this program starts itself again.

mod audit;
mod contender;
mod lab;
mod manifests;
mod replay;
mod report;
mod stage;
mod stand_in;
mod trials;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use contender::Contender;
use report::Report;
use stage::Stage;
use trials::{Figures, Trial};

/// Set only inside the cluster.
const ASSIGNMENT: &str = "RAYPRISM_BENCH_ASSIGNMENT";

#[derive(Parser)]
#[command(about)]
struct Arguments {
    #[arg(default_values = ["burst", "memory", "notice", "real", "real-newest", "floor", "guest", "policies", "supervisors", "idle", "growth"])]
    trials: Vec<Trial>,
    /// How often each operator runs each trial; the median counts
    #[arg(long, default_value = "3")]
    runs: std::num::NonZeroU8,
    /// A KubeRay operator to take turns with
    #[arg(long, value_name = "FILE")]
    peer: Option<PathBuf>,
    /// KubeRay's CRDs, which both operators then run on
    #[arg(long, value_name = "FOLDER", default_value = "../shared/kuberay-v1.7.0/crds")]
    peer_crds: PathBuf,
    /// Where to write the figures. Rows that are there already stay, unless they are measured again
    #[arg(long, value_name = "FILE", default_value = "target/bench.json")]
    output: PathBuf,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Assignment {
    trial: Trial,
    contender: Contender,
    crds: PathBuf,
}

fn main() -> Result<()> {
    match std::env::var(ASSIGNMENT) {
        Ok(assignment) => carry_out(serde_json::from_str(&assignment)?),
        Err(_) => organise(Arguments::parse()),
    }
}

fn organise(
    Arguments {
        trials,
        runs,
        peer,
        peer_crds,
        output,
    }: Arguments,
) -> Result<()> {
    let find = |path: PathBuf| {
        path.canonicalize()
            .with_context(|| format!("cannot find {}", path.display()))
    };
    let peer = peer.map(find).transpose()?;
    let crds = find(if peer.is_some() {
        peer_crds
    } else {
        lab::workspace().join("crds")
    })?;
    let earlier = std::fs::read(&output)
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok());
    let (mut report, mut rows): (_, serde_json::Map<_, _>) = (Report::default(), earlier.unwrap_or_default());
    for trial in trials {
        trial.prepare()?;
        let peers = peer.iter().filter(|_| trial.has_peer());
        let peers = peers.flat_map(|peer| [Contender::KubeRay(peer.clone()), Contender::TunedKubeRay(peer.clone())]);
        let contenders: Vec<_> = [Contender::Rayprism].into_iter().chain(peers).collect();
        for contender in (0..runs.get()).flat_map(|_| &contenders) {
            eprintln!("==> {trial:?}, with {}", contender.name());
            let figures = in_new_cluster(&Assignment {
                trial,
                contender: contender.clone(),
                crds: crds.clone(),
            })?;
            eprintln!("    {figures:.3?}");
            report.add(contender, figures);
            rows.extend(report.json());
            std::fs::write(&output, serde_json::to_string_pretty(&rows)? + "\n")?;
        }
    }
    print!("{report}");
    Ok(())
}

fn in_new_cluster(assignment: &Assignment) -> Result<Figures> {
    let setting = format!("{ASSIGNMENT}={}", serde_json::to_string(assignment)?);
    let program = std::env::current_exe()?;
    let up: &[&str] = if assignment.trial.needs_node() {
        &["up"]
    } else {
        &["up", "--api-only"]
    };
    let printed = lab::command_for(assignment.trial.ray_version(), up)
        .and_then(|_| lab::command(&["exec", "env", &setting, &program.to_string_lossy()]));
    lab::command(&["down"])?;
    Ok(serde_json::from_slice(&printed?)?)
}

#[tokio::main(flavor = "current_thread")]
async fn carry_out(Assignment { trial, contender, crds }: Assignment) -> Result<()> {
    let figures = trial.run(&Stage::new(contender, &crds).await?).await?;
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}
