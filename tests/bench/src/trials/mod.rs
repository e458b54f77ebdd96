//! Each trial runs one operator on a fresh cluster. It fails if the operator gets something wrong.

mod burst;
mod calls;
mod chaos;
mod guest;
mod logs;
mod policies;
mod race;
mod real;
mod running;
mod size;
mod supervisors;

use std::collections::BTreeMap;

use anyhow::Result;

use crate::manifests::{NEWEST_RAY_VERSION, RAY_VERSION};
use crate::stage::Stage;

pub type Figures = BTreeMap<String, f64>;

fn figures<const N: usize>(entries: [(&str, f64); N]) -> Figures {
    entries
        .into_iter()
        .map(|(key, figure)| (key.to_owned(), figure))
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Trial {
    /// 250 jobs at once: time, CPU and writes
    Burst,
    /// 1,000 running jobs: peak memory
    Memory,
    /// 500 running jobs, and dashboards that hang: the delay until an end is noticed
    Notice,
    /// One job in each mode, on real Pods and real Ray: cold, from a pool, and on a shared cluster
    Real,
    /// The same on the newest Ray
    RealNewest,
    /// The burst, against the time that the API server needs for its writes alone
    Floor,
    /// One call on a guest, against one on a guest that does nothing
    Guest,
    /// Bursts with five policies and without, and the time that the webhook takes
    Policies,
    /// The memory of Python guests, and the calls and the CPU of a supervisor
    Supervisors,
    /// Start-up, and what an operator with nothing to do uses
    Idle,
    /// 250 jobs and then 2,500, which must cost in proportion
    Growth,
    /// A wide cluster and a large job, which must cost in proportion, and one that must be refused
    Size,
    /// 200 jobs, while operators are killed and the API server restarts
    Chaos,
    /// 20 jobs for the 3 clusters of a pool, while the operator is killed
    Race,
    /// 100 jobs report to a real MLflow, while the operator is killed and the way to MLflow fails
    Calls,
    /// Drivers that print 1 MB and 1 GB, on real Ray: the submitter's and the head's peak memory
    Logs,
}

impl Trial {
    pub fn has_peer(self) -> bool {
        matches!(
            self,
            Self::Burst | Self::Memory | Self::Notice | Self::Real | Self::RealNewest
        )
    }

    pub fn needs_node(self) -> bool {
        matches!(self, Self::Real | Self::RealNewest | Self::Logs)
    }

    /// The Ray whose image it needs.
    pub fn ray_version(self) -> &'static str {
        if self == Self::RealNewest {
            NEWEST_RAY_VERSION
        } else {
            RAY_VERSION
        }
    }

    /// Does what must be done once, and outside the cluster.
    pub fn prepare(self) -> Result<()> {
        match self {
            Self::Supervisors => supervisors::prepare(),
            _ => Ok(()),
        }
    }

    pub async fn run(self, stage: &Stage) -> Result<Figures> {
        match self {
            Self::Burst => burst::run(stage).await,
            Self::Memory => running::memory(stage).await,
            Self::Notice => running::notice(stage).await,
            Self::Real => real::run(stage, RAY_VERSION, "").await,
            Self::RealNewest => real::run(stage, NEWEST_RAY_VERSION, "_newest").await,
            Self::Race => race::run(stage).await,
            Self::Floor => burst::floor(stage).await,
            Self::Guest => guest::run(stage).await,
            Self::Policies => policies::run(stage).await,
            Self::Supervisors => supervisors::run(stage).await,
            Self::Idle => running::idle(stage).await,
            Self::Growth => burst::growth(stage).await,
            Self::Size => size::run(stage).await,
            Self::Calls => calls::run(stage).await,
            Self::Chaos => chaos::run(stage).await,
            Self::Logs => logs::run(stage).await,
        }
    }
}

/// What one operator process spent on a piece of work.
#[derive(Clone, Copy, Debug)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    peak_mib: f64,
}

impl Cost {
    /// Ten times the work may cost half as much again as ten times, for the noise of a shared machine.
    fn require_in_proportion(self, tenth: Self) -> Result<()> {
        // A piece of work that small is lost in the clocks' grain.
        let is_fair = |large: f64, small: f64, grain: f64| large <= 15.0 * small.max(grain);
        let holds = is_fair(self.seconds, tenth.seconds, 0.5)
            && is_fair(self.cpu_seconds, tenth.cpu_seconds, 0.05)
            && is_fair(self.peak_mib, tenth.peak_mib, 0.0);
        anyhow::ensure!(holds, "ten times the work of {tenth:?} took {self:?}");
        Ok(())
    }

    fn figures(self, prefix: &str) -> impl Iterator<Item = (String, f64)> {
        let parts = [
            ("seconds", self.seconds),
            ("cpu", self.cpu_seconds),
            ("rss", self.peak_mib),
        ];
        parts
            .into_iter()
            .map(move |(suffix, figure)| (format!("{prefix}_{suffix}"), figure))
    }
}
