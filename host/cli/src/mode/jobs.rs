//! The `mode` commands that work on live jobs: `capture` and `diff`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rayprism_api::guest::{Descriptor, Fault, Guest, Plan, Snapshot};
use rayprism_api::job::mode_of;
use rayprism_api::{AttemptRecord, Json, Kind, Object, RayJob, SubmissionModeSpec, Violation};
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::policy::NoPolicies;
use rayprism_operator::guests::saved::{self, Saved};
use rayprism_operator::kube::Client;
use rayprism_runtime::harness::{Case, Outcome, diff};
use rayprism_runtime::{Permissions, Revision};

use crate::guest::rollout::OperatorLocation;
use crate::live::Live;
use crate::local::{Host, Under};
use crate::output::{print, warning};

/// Save a running job's snapshot as a case file, with environment values redacted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rayprism mode capture my-job -n team-a -o cases/stuck.yaml")]
pub struct Capture {
    /// The RayJob's name
    job: String,
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The file to write; - for standard output [default: cases/JOB.yaml, or JOB.yaml if there is no such folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    operator: OperatorLocation,
}

/// Show which running jobs' plans a component would change. Changes nothing
#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 2 if any would.\n\nExample:\n  rayprism mode diff dist/mode.wasm --as K8sJobMode"
)]
pub struct Diff {
    /// The candidate
    #[arg(value_name = "FILE")]
    component: PathBuf,
    /// The mode whose jobs to try it on [default: the component's own name]
    #[arg(long = "as", value_name = "MODE")]
    mode: Option<String>,
    /// Only this namespace [default: all]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    under: Under,
    #[command(flatten)]
    operator: OperatorLocation,
}

impl Capture {
    pub async fn run(&self) -> Result<()> {
        let client = self.operator.connection.client()?;
        let namespace = self.namespace.clone().unwrap_or_else(|| client.namespace().to_owned());
        let mut snapshotter = Snapshotter::new(&self.operator, client, Some(&namespace)).await?;
        let job = snapshotter.live.job(&namespace, &self.job)?;
        let (guest, snapshot) = snapshotter.snapshot(&job).await?;
        let snapshot = super::redact::snapshot(&snapshot)?;
        let text = Case {
            expect: Some(Outcome::of(&guest, &snapshot).0),
            snapshot,
        }
        .to_yaml()?;

        let folder = PathBuf::from(if std::path::Path::new("cases").is_dir() {
            "cases"
        } else {
            ""
        });
        let path = self
            .output
            .clone()
            .unwrap_or_else(|| folder.join(format!("{}.yaml", job.metadata.name)));
        if path.as_os_str() == "-" {
            return print(text.trim_end());
        }
        ensure!(
            self.output.is_some() || !path.exists(),
            "{} exists; name it with -o to overwrite it",
            path.display()
        );
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        print(path.display())
    }
}

impl Diff {
    pub async fn run(&self) -> Result<ExitCode> {
        let spec = self.under.spec()?;
        let mut snapshotter = Snapshotter::new(
            &self.operator,
            self.operator.connection.client()?,
            self.namespace.as_deref(),
        )
        .await?;
        let (candidate, _) = snapshotter
            .host
            .load_file(&self.component, &spec.clone().unwrap_or_default())?;
        let mode = self
            .mode
            .as_ref()
            .or(spec.as_ref().map(|spec| &spec.mode))
            .unwrap_or(&candidate.module.descriptor.name);
        let (mut tried, mut changed) = (0, 0);
        for job in snapshotter
            .live
            .cache
            .jobs()
            .iter()
            .filter(|job| job.status.phase.is_active() && mode_of(job) == *mode)
        {
            let name = format!("{}/{}", job.metadata.namespace, job.metadata.name);
            let (pinned, mut snapshot) = match snapshotter.snapshot(job).await {
                Ok(found) => found,
                Err(error) => {
                    warning(format_args!("passing over {name}: {error:#}"));
                    continue;
                }
            };
            let (before, mut candidate) = (Outcome::of(&pinned, &snapshot).0, candidate.clone());
            match spec {
                Some(_) => snapshot.config = candidate.config().clone(),
                None => candidate.permissions = pinned.permissions.clone(),
            }
            tried += 1;
            if let Some(difference) = diff(Some(&before), &Outcome::of(&candidate, &snapshot).0) {
                changed += 1;
                let difference = difference.replacen("--- expected\n+++ actual", "--- running\n+++ candidate", 1);
                print(format_args!("RayJob {name}\n{difference}"))?;
            }
        }
        print(format_args!(
            "{changed} of {tried} running {mode} job(s) would get another plan."
        ))?;
        Ok(ExitCode::from(if changed > 0 { 2 } else { 0 }))
    }
}

/// Takes snapshots by running the operator's own decision, with the job's own guest.
struct Snapshotter {
    live: Live,
    host: Host,
    operator_namespace: String,
    saved: Vec<Saved>,
    guests: BTreeMap<String, Revision>,
}

impl Snapshotter {
    async fn new(operator: &OperatorLocation, client: Client, namespace: Option<&str>) -> Result<Self> {
        let operator_namespace = operator.namespace(&client).await?;
        let saved = saved::list(&client, &operator_namespace)
            .await
            .context("cannot read the operator's saved revisions")?;
        let (live, host) = (Live::open(client, namespace).await?, Host::new()?);
        Ok(Self {
            live,
            host,
            operator_namespace,
            saved,
            guests: BTreeMap::new(),
        })
    }

    async fn snapshot(&mut self, job: &RayJob) -> Result<(Revision, Snapshot)> {
        let record = AttemptRecord::stored(job)
            .filter(|_| job.status.phase.is_active())
            .context("the job has no attempt under way")?;
        let recorder = Recorder {
            guest: self.guest(&record).await?,
            seen: Rc::default(),
        };
        self.live
            .decide_job(job, &rayprism_core::Config::default(), &recorder, &NoPolicies)
            .await?;
        let snapshot = recorder
            .seen
            .take()
            .context("the attempt is about to end, so its guest is not called")?;
        Ok((recorder.guest, snapshot))
    }

    async fn guest(&mut self, record: &AttemptRecord) -> Result<Revision> {
        if let Some(guest) = self.guests.get(&record.revision) {
            return Ok(guest.clone());
        }
        let saved = self.saved.iter().find(|saved| saved.revision == record.revision);
        let saved = saved.with_context(|| {
            format!(
                "revision {} is not saved in {}",
                record.revision, self.operator_namespace
            )
        })?;
        let component = saved.component(&*self.live.api, &self.operator_namespace).await?;
        let owner = self
            .live
            .api
            .find(&Kind::SUBMISSION_MODE.named("", record.submission_mode()))
            .await
            .ok()
            .flatten();
        let spec = owner
            .and_then(|mode| mode.parse::<Object>("").ok())
            .map(|it| it.field::<SubmissionModeSpec>("spec"));
        let permissions = Permissions::from(spec.as_ref().unwrap_or(&saved.spec));
        let guest = Revision::new(
            self.host.load(&component, &permissions.limits)?,
            &saved.config,
            permissions,
        );
        Ok(self.guests.entry(record.revision.clone()).or_insert(guest).clone())
    }
}

/// A guest that keeps the snapshot that it is shown, and plans nothing.
#[derive(Clone)]
struct Recorder {
    guest: Revision,
    seen: Rc<RefCell<Option<Snapshot>>>,
}

impl Modes for Recorder {
    #[allow(
        clippy::arc_with_non_send_sync,
        reason = "the operator's guests cross threads, and share this type"
    )]
    fn current(&self, _job: &RayJob, _mode: &str) -> Resolution {
        Resolution::Ready {
            guest: Arc::new(self.clone()),
            seal: String::new(),
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}

impl Guest for Recorder {
    fn revision(&self) -> &str {
        self.guest.revision()
    }

    fn descriptor(&self) -> &Descriptor {
        self.guest.descriptor()
    }

    fn config(&self) -> &Json {
        self.guest.config()
    }

    fn kinds(&self) -> Vec<Kind> {
        self.guest.kinds()
    }

    fn grace_period(&self) -> jiff::SignedDuration {
        self.guest.grace_period()
    }

    fn validate(&self, _job: &Json) -> Result<Vec<Violation>, Fault> {
        Ok(Vec::new())
    }

    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault> {
        self.seen.replace(Some(snapshot.clone()));
        Ok(Plan::default())
    }
}
