//! An operator's process, and what it uses.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::lab;

/// Linux reports CPU time in these, on every architecture.
const TICKS_PER_SECOND: f64 = 100.0;
const SAMPLE_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Contender {
    Rayprism,
    KubeRay(PathBuf),
    TunedKubeRay(PathBuf),
}

impl Contender {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Rayprism => "Rayprism",
            Self::KubeRay(_) => "KubeRay",
            Self::TunedKubeRay(_) => "KubeRay, tuned",
        }
    }

    /// `user` is one of the lab's. `folder` takes the log, and whatever the operator caches. With a host name, it
    /// takes part in the election.
    pub fn start(&self, user: &str, folder: &Path, host: Option<&str>, flags: &[&str]) -> Result<Process> {
        let (program, own_flags): (_, &[&str]) = match self {
            Self::Rayprism => (rayprism()?, &["operator"]),
            Self::KubeRay(program) => (program.clone(), &[]),
            Self::TunedKubeRay(program) => (
                program.clone(),
                &["--reconcile-concurrency=16", "--qps=1000", "--burst=2000"],
            ),
        };
        let probe_port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let log = File::options()
            .create(true)
            .append(true)
            .open(folder.join("operator.log"))?;
        let child = Command::new(&program)
            .args(own_flags)
            .args(flags)
            .args((!flags.contains(&"--metrics-addr")).then_some("--metrics-addr=0"))
            .arg(format!("--health-probe-bind-address=127.0.0.1:{probe_port}"))
            .arg(format!("--enable-leader-election={}", host.is_some()))
            .envs(host.map(|host| ("HOSTNAME", host)))
            .env("KUBECONFIG", lab::file(&format!("{user}.kubeconfig"))?)
            .env("RAYPRISM_CACHE", folder)
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let (id, samples) = (child.id(), Arc::<Samples>::default());
        let shared = Arc::downgrade(&samples);
        std::thread::spawn(move || {
            while shared.upgrade().map(|samples| samples.take(id)).is_some() {
                std::thread::sleep(SAMPLE_EVERY);
            }
        });
        Ok(Process {
            child,
            probe_port,
            samples,
        })
    }
}

pub fn rayprism() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("rayprism"))
}

/// Dropping it sends SIGKILL.
pub struct Process {
    child: Child,
    probe_port: u16,
    pub samples: Arc<Samples>,
}

#[derive(Default)]
pub struct Samples {
    peak_kib: AtomicU64,
    has_exited: AtomicBool,
}

impl Samples {
    fn take(&self, id: u32) {
        let kib = family_kib(id);
        self.peak_kib.fetch_max(kib, Ordering::Relaxed);
        self.has_exited.store(kib == 0, Ordering::Relaxed);
    }

    pub fn has_exited(&self) -> bool {
        self.has_exited.load(Ordering::Relaxed)
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().is_ok_and(|status| status.is_some())
    }

    pub fn is_ready(&self) -> bool {
        let ask = || -> std::io::Result<String> {
            let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", self.probe_port))?, String::new());
            stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n")?;
            stream.read_to_string(&mut answer).map(|_| answer)
        };
        ask().is_ok_and(|answer| answer.starts_with("HTTP/1.0 200"))
    }

    /// In user and kernel mode, with the children that have ended.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id()))?;
        let (_, fields) = stat.rsplit_once(") ").context("an unknown format in /proc")?;
        let ticks = fields
            .split(' ')
            .skip(11)
            .take(4)
            .map(str::parse::<f64>)
            .sum::<Result<f64, _>>()?;
        Ok(ticks / TICKS_PER_SECOND)
    }

    pub fn resident_mib(&self) -> f64 {
        family_kib(self.id()) as f64 / 1024.0
    }

    /// Since it started: the largest sample, or the kernel's own mark if that caught more.
    pub fn peak_mib(&self) -> f64 {
        self.samples
            .peak_kib
            .load(Ordering::Relaxed)
            .max(status_kib(self.id(), "VmHWM:")) as f64
            / 1024.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn status_kib(id: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.trim_end_matches("kB").trim().parse().ok())
        .unwrap_or(0)
}

/// The resident memory of a process and its descendants.
fn family_kib(id: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let children: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    status_kib(id, "VmRSS:")
        + children
            .split(' ')
            .filter_map(|child| child.parse().ok())
            .map(family_kib)
            .sum::<u64>()
}
