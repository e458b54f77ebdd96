//! Takes the snapshots that the operator shows a job's guest, for `mode capture` and `mode diff`.
//!
//! It runs the operator's own decisions, without policies: what those have changed in an attempt is in its record.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rayprism_api::guest::{JobRecord, Snapshot};
use rayprism_api::job::mode_of;
use rayprism_api::{AttemptRecord, JobStatus, Json, RayJob};
use rayprism_core::job::{self, Answer, RayView};
use rayprism_core::policy::NoPolicies;
use rayprism_core::{Config, World, render};
use rayprism_operator::guests::saved::{self, Saved};
use rayprism_operator::kube::Client;
use rayprism_operator::ray::{Dashboards, DriverLog};
use rayprism_runtime::{Permissions, Revision, Role};

use super::recorder::Recorder;
use super::rewind::Rewound;
use crate::guest::OperatorLocation;
use crate::installed::{InstalledModes, ServedBy};
use crate::live::{Live, as_new, ray_view_from_status};
use crate::local::Host;
use crate::output::warning;

/// Ray gets no more time than this, since the job's status has most of its answer.
const RAY_TIMEOUT: Duration = Duration::from_secs(5);

/// The latest call of a job's guest.
pub struct Captured {
    /// The guest that the job is pinned to.
    pub guest: Revision,
    pub snapshot: Snapshot,
    pub moment: Moment,
}

/// A job at one time, at which any guest can be called for it.
pub struct Moment {
    job: RayJob,
    now: Timestamp,
    /// Ray's own record of the job, which has more than the status keeps.
    in_ray: Option<JobRecord>,
}

pub struct Snapshotter {
    pub live: Live,
    pub host: Host,
    config: Config,
    dashboards: Dashboards,
    operator_namespace: String,
    saved_revisions: Vec<Saved>,
    /// This is `None` if the user may not list SubmissionModes.
    installed: Option<InstalledModes>,
    /// The guests that have been loaded so far, by their SubmissionMode's name and their revision.
    loaded: BTreeMap<(String, String), Revision>,
}

impl Snapshotter {
    /// Prepares to take snapshots of the jobs in one namespace, or in all.
    pub async fn new(
        operator: &OperatorLocation,
        config: Config,
        client: Client,
        namespace: Option<&str>,
    ) -> Result<Self> {
        let operator_namespace = operator.namespace(&client).await?;
        let saved_revisions = saved::list(&client, &operator_namespace)
            .await
            .context("cannot read the operator's saved revisions")?;
        Ok(Self {
            installed: InstalledModes::read(&client).await.ok(),
            dashboards: Dashboards::through_api_server(client.clone()),
            live: Live::open(client, namespace).await?,
            host: Host::new()?,
            config,
            operator_namespace,
            saved_revisions,
            loaded: BTreeMap::new(),
        })
    }

    /// Returns the call that the attempt's guest would get now, or else the last one that it got before the attempt
    /// ended.
    pub async fn capture(&mut self, job: &RayJob, record: &AttemptRecord) -> Result<Captured> {
        let guest = self.saved_guest(record.submission_mode(), &record.revision).await?;
        let in_ray = self.ask_ray(job).await?;
        let mut moments = vec![(job, Timestamp::now())];
        let rewound = Rewound::of(job, record);
        if let Some(rewound) = &rewound {
            moments.extend(rewound.times().map(|time| (&rewound.job, time)));
        }
        for (job, now) in moments {
            let moment = Moment {
                job: job.clone(),
                now,
                // If Ray has moved on, the guest has yet to hear of that, or never will.
                in_ray: in_ray
                    .clone()
                    .filter(|in_ray| Some(in_ray.status) == job.status.job_status),
            };
            if let Some(snapshot) = self.replay(&moment, &guest).await? {
                return Ok(Captured {
                    guest,
                    snapshot,
                    moment,
                });
            }
        }
        bail!("the host is ending the attempt, and does not call its guest")
    }

    /// Returns what that guest would be shown at that moment, unless it would not be called.
    pub async fn replay(&self, moment: &Moment, guest: &Revision) -> Result<Option<Snapshot>> {
        self.live
            .with_world(|world| moment.snapshot(guest, &self.config, world))
            .await
    }

    /// Returns what that guest would be shown if the job were created again: in its first call, and in each call up to
    /// the submission. It fails if the host itself would refuse the job.
    pub async fn first_calls(&self, job: &RayJob, guest: &Revision) -> Result<Vec<Snapshot>> {
        let mut manifest = as_new(job);
        manifest.metadata.deletion_timestamp = None;
        let calls = self.live.with_lookups(|look_up| {
            let recorder = Recorder::new(guest);
            let rendered = render::job(&manifest, &self.config, &recorder, &NoPolicies, &[], look_up);
            let snapshots = recorder.into_snapshots();
            // A fault of the guest's ends the rendering too, and is what the caller wants to see.
            match rendered {
                Err(refused) if snapshots.is_empty() => Err(refused),
                _ => Ok(snapshots),
            }
        });
        Ok(calls.await??)
    }

    /// Returns the guest that the job's next attempt would get, leaving any canary aside.
    pub async fn current_guest(&mut self, job: &RayJob) -> Result<Revision> {
        let mode = mode_of(job);
        let installed = self.installed.as_ref().context("cannot list SubmissionModes")?;
        match installed.served_by(job, &mode) {
            ServedBy::SubmissionMode(serving) => {
                let name = serving.name.clone();
                let revision = installed.status(serving).revision;
                self.saved_guest(&name, &revision).await
            }
            ServedBy::Disabled(disabling) => bail!("SubmissionMode {} disables {mode}", disabling.name),
            ServedBy::BuiltIn => self.builtin_guest(&mode),
            // The operator may have a guest from its `--mode` flag, which only the job's own pin shows.
            ServedBy::Nothing => match AttemptRecord::stored(job).filter(|record| record.number > 0) {
                Some(record) => self.saved_guest(record.submission_mode(), &record.revision).await,
                None => bail!("no SubmissionMode serves {mode}, and it is not built in"),
            },
        }
    }

    /// Returns Ray's record of the job. There is none if the head has gone, or, with a warning, if it does not answer.
    async fn ask_ray(&self, job: &RayJob) -> Result<Option<JobRecord>> {
        if job.status.job_status.is_none() {
            return Ok(None);
        }
        let located = self.live.with_world(|world| job::log_in_ray(job, world));
        let Some((dashboard, subject)) = located.await? else {
            return Ok(None);
        };
        let mut reader = DriverLog::new(&self.dashboards, dashboard, subject);
        let Ok(Ok(driver)) = tokio::time::timeout(RAY_TIMEOUT, reader.driver()).await else {
            warning(format_args!(
                "Ray does not answer about RayJob {}, so its view is taken from the job's status",
                job.metadata.name
            ));
            return Ok(None);
        };
        Ok(driver.map(|driver| driver.record))
    }

    fn builtin_guest(&mut self, mode: &str) -> Result<Revision> {
        let key = (String::new(), mode.to_owned());
        if let Some(guest) = self.loaded.get(&key) {
            return Ok(guest.clone());
        }
        let component = Role::Mode
            .builtin(mode)
            .with_context(|| format!("{mode} is not built in"))?;
        let guest = self
            .host
            .load_revision(component, &Json::default(), Permissions::default())?;
        self.loaded.insert(key, guest.clone());
        Ok(guest)
    }

    /// Loads a revision from the copy that the operator has saved.
    async fn saved_guest(&mut self, submission_mode: &str, revision: &str) -> Result<Revision> {
        let key = (submission_mode.to_owned(), revision.to_owned());
        if let Some(guest) = self.loaded.get(&key) {
            return Ok(guest.clone());
        }
        let namespace = &self.operator_namespace;
        let saved = self
            .saved_revisions
            .iter()
            .find(|saved| saved.revision == revision)
            .with_context(|| format!("revision {revision} is not saved in {namespace}"))?;
        let component = saved.component(&*self.live.api, namespace).await?;

        // The SubmissionMode's present permissions apply. The saved ones stand in if it is gone or cannot be read.
        let mut modes = self.installed.iter().flat_map(|installed| &installed.modes);
        let present = modes.find(|(metadata, _)| metadata.name == submission_mode);
        let spec = present.map_or(&saved.spec, |(_, spec)| spec);
        let guest = self
            .host
            .load_revision(&component, &saved.config, Permissions::from(spec))?;
        self.loaded.insert(key, guest.clone());
        Ok(guest)
    }
}

impl Moment {
    fn snapshot(&self, guest: &Revision, config: &Config, world: &dyn World) -> Option<Snapshot> {
        let decide = |ray: Option<&RayView>| {
            let recorder = Recorder::new(guest);
            let sources = job::Sources {
                now: self.now,
                config,
                world,
                modes: &recorder,
                policies: &NoPolicies,
                ray,
            };
            let (decision, _memory) = job::decide(&job::observe(&self.job, &job::Memory::for_preview(), sources));
            (decision.ray, recorder.into_snapshots().pop())
        };

        // The first decision says what the operator would ask of Ray, and the second acts on the answer. Once the job
        // has ended in Ray the operator asks no more, and goes by the answer that it has.
        let (task, snapshot) = decide(None);
        let epoch = match task {
            Some(task) => task.epoch,
            None if self.job.status.job_status.is_some_and(JobStatus::is_final) => 0,
            None => return snapshot,
        };
        let mut view = ray_view_from_status(&self.job, world, epoch, self.now);
        if let Answer::Given { job, .. } = &mut view.answer
            && self.in_ray.is_some()
        {
            job.clone_from(&self.in_ray);
        }
        let (_task, snapshot) = decide(Some(&view));
        snapshot
    }
}
