//! What a driver's log costs the submitter and the head in memory, on real Ray.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rayprism_api::job::JobStatus;
use serde_json::{Value, json};

use super::Figures;
use crate::contender::status_kib;
use crate::stage::Stage;
use crate::{lab, manifests};

const SAMPLE_EVERY: Duration = Duration::from_millis(200);
const GIGABYTE: u64 = 1_000_000_000;

struct Driver {
    name: &'static str,
    bytes: u64,
    /// Whether the submitter is kept from the node's agent, as under a strict service mesh.
    through_dashboard: bool,
    fails: bool,
}

/// The first is not reported: Ray loads its job manager for it.
const DRIVERS: [Driver; 5] = [
    Driver {
        name: "first",
        bytes: 1_000_000,
        through_dashboard: true,
        fails: false,
    },
    Driver {
        name: "1mb",
        bytes: 1_000_000,
        through_dashboard: false,
        fails: false,
    },
    Driver {
        name: "1gb",
        bytes: GIGABYTE,
        through_dashboard: false,
        fails: false,
    },
    Driver {
        name: "mesh",
        bytes: GIGABYTE,
        through_dashboard: true,
        fails: false,
    },
    Driver {
        name: "fail",
        bytes: GIGABYTE,
        through_dashboard: false,
        fails: true,
    },
];

/// On the first version of Ray that the lab was asked for.
pub async fn run(stage: &Stage) -> Result<Figures> {
    let versions = std::env::var("RAYPRISM_LAB_RAY").unwrap_or_default();
    let version = versions.split_whitespace().next().unwrap_or(manifests::RAY_VERSION);
    let cluster = manifests::cluster("logs", 0)
        .to_string()
        .replace(manifests::RAY_VERSION, version);
    let _operator = stage.start_operator().await?;
    stage.create(&[serde_json::from_str(&cluster)?]).await?;
    stage
        .until("the cluster", |seen| seen.clusters.get("logs") == Some(&true))
        .await?;

    let mut figures = Figures::new();
    for (index, driver) in DRIVERS.iter().enumerate() {
        let (submitter, head) = peaks(stage, driver).await?;
        if index > 0 {
            figures.insert(format!("log_{}_submitter", driver.name), submitter);
            figures.insert(format!("log_{}_head", driver.name), head);
        }
    }
    Ok(figures)
}

impl Driver {
    /// Lines of 1,000 bytes that are not UTF-8. It lasts long enough to be sampled, even if it prints little.
    fn job(&self) -> Value {
        let (name, megabytes, exit_code) = (self.name, self.bytes / 1_000_000, u8::from(self.fails));
        let print = format!(r#"for i in range({megabytes}): sys.stdout.buffer.write((b"%998d\xff\n" % i) * 1000)"#);
        // A submitter leaves alone an agent that it could reach only by a proxy. This one is never called.
        let proxy =
            json!([{"name": "http_proxy", "value": "http://127.0.0.1:1"}, {"name": "no_proxy", "value": ".local"}]);
        let container = json!({"name": "submitter", "env": self.through_dashboard.then_some(proxy)});
        let spec = json!({
            "jobId": name,
            "entrypoint": format!("python -c 'import sys, time\n{print}\ntime.sleep(3); sys.exit({exit_code})'"),
            "clusterSelector": {"ray.io/cluster": "logs"},
            "submitterPodTemplate": {"spec": {"containers": [container]}},
        });
        json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": format!("log-{name}")}, "spec": spec})
    }
}

/// The submitter's and the head's, in MiB.
async fn peaks(stage: &Stage, driver: &Driver) -> Result<(f64, f64)> {
    let job = format!("log-{}", driver.name);
    let (head, submitter) = ("ray.io/cluster=logs".to_owned(), format!("job-name={job}"));
    let head_id = container_id(&head)?.context("the head has no container")?;
    stage.create(&[driver.job()]).await?;
    let (mut submitter_id, mut peaks, mut sampled) = (None, (0.0_f64, 0.0_f64), Instant::now());
    let ended = stage.until("the job to end", |seen| {
        if sampled.elapsed() > SAMPLE_EVERY {
            submitter_id = submitter_id.take().or_else(|| container_id(&submitter).ok().flatten());
            peaks = (
                peaks.0.max(submitter_id.as_deref().map_or(0.0, private_mib)),
                peaks.1.max(private_mib(&head_id)),
            );
            sampled = Instant::now();
        }
        seen.jobs.get(&job).is_some_and(|job| job.status.phase.is_final())
    });
    ended.await?;
    let expected = if driver.fails {
        JobStatus::Failed
    } else {
        JobStatus::Succeeded
    };
    ensure!(
        stage.seen.lock().jobs[&job].status.job_status == Some(expected),
        "{job} did not end as {expected:?}"
    );
    ensure!(
        peaks.0 > 0.0 && peaks.1 > 0.0,
        "found no processes in the containers of {job}"
    );
    require_whole(&job, driver)?;
    stage.delete_jobs().await?;
    Ok(peaks)
}

/// Between its own first and last lines, the submitter has printed exactly the file on the head.
fn require_whole(job: &str, driver: &Driver) -> Result<()> {
    let shell = |script| lab::run("bash", &["-euo", "pipefail", "-c", script, "bash", job, driver.name]);
    let printed = shell(r#"kubectl logs "job/$1" | tail -n +2 | head -n -1 | cksum"#)?;
    let written = shell(
        r#"kubectl exec "$(kubectl get pods -l ray.io/cluster=logs -o name)" -- \
            sh -c 'cksum <"$0" && rm "$0"' "/tmp/ray/session_latest/logs/job-driver-$2.log""#,
    )?;
    ensure!(
        printed == written,
        "the submitter of {job} did not print the driver's log"
    );
    Ok(())
}

fn container_id(selector: &str) -> Result<Option<String>> {
    let output = "-o=jsonpath={.items[*].status.containerStatuses[0].containerID}";
    let id = String::from_utf8(lab::run("kubectl", &["get", "pods", "-l", selector, output])?)?;
    Ok(id.strip_prefix("containerd://").map(str::to_owned))
}

/// The anonymous memory of a container's processes. Cached files are left out, as the kernel takes them back.
fn private_mib(container: &str) -> f64 {
    let of_process = |process: fs::DirEntry| {
        fs::read_to_string(process.path().join("cgroup"))
            .ok()
            .filter(|groups| groups.contains(container))?;
        Some(status_kib(process.file_name().to_str()?.parse().ok()?, "RssAnon:"))
    };
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(of_process)
        .sum::<u64>() as f64
        / 1024.0
}
