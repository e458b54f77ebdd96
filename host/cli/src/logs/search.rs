//! Looking for one attempt's log in each place where it may be, the most complete first.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rayprism_api::{JobStatus, Kind, Phase, Pod, RayJob};
use rayprism_core::World;
use rayprism_core::job::log_in_ray;
use rayprism_operator::kube::Client;
use rayprism_operator::logs::{LogId, LogStore, StoredLog, Tail, without_own_lines};
use rayprism_operator::ray::{Dashboards, DriverLog};

use super::attempts::latest_attempt;
use super::printer::Printer;
use crate::live::Live;
use crate::{outcome, output};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const SIDECAR: &str = "ray-job-submitter";

pub struct Search<'a, W> {
    live: &'a Live,
    client: &'a Client,
    id: LogId,
    printer: &'a mut Printer<W>,
    /// Why places that may have it could not be read.
    failures: Vec<String>,
}

#[derive(PartialEq)]
enum InRay {
    Absent,
    SoFar,
    Whole,
}

impl<'a, W: Write> Search<'a, W> {
    pub fn new(live: &'a Live, client: &'a Client, id: LogId, printer: &'a mut Printer<W>) -> Self {
        Self {
            live,
            client,
            id,
            printer,
            failures: Vec::new(),
        }
    }

    pub async fn print(mut self, follows: bool, store: Option<&LogStore>) -> Result<()> {
        let is_printed = if follows {
            self.follow().await?
        } else {
            self.print_from_ray(true).await? != InRay::Absent
        };
        if is_printed || self.print_from_submitter(true).await? {
            return Ok(());
        }
        let tail = self.saved_tail().await;
        match tail.as_ref().filter(|tail| tail.has_end) {
            Some(tail) if tail.has_start => return Ok(self.printer.print_whole(&tail.bytes)?),
            Some(tail) if self.printer.is_enough(&tail.bytes) => return Ok(self.printer.print_tail(&tail.bytes)?),
            _ => {}
        }
        let named_url = tail
            .as_ref()
            .and_then(|tail| tail.store.as_deref())
            .filter(|_| store.is_none());
        let named = named_url
            .map(LogStore::open)
            .transpose()
            .context("the log store that the job's ConfigMap names");
        let named = self.note(named)?.flatten();
        if let Some(store) = store.or(named.as_ref()) {
            let printed = self
                .print_from_store(store, tail.as_ref())
                .await
                .with_context(|| store.url().to_owned());
            if self.note(printed)?.is_some() {
                return Ok(());
            }
        }
        self.print_part(tail).await?;
        self.failures.iter().for_each(output::warning);
        output::warning("this may be only a part of the log");
        Ok(())
    }

    pub async fn print_end(mut self) -> Result<()> {
        if self.print_from_ray(true).await? == InRay::Absent && !self.print_from_submitter(true).await? {
            let tail = self.saved_tail().await;
            self.print_part(tail).await?;
        }
        Ok(())
    }

    async fn print_part(&mut self, tail: Option<Tail>) -> Result<()> {
        if let Some(tail) = tail {
            // While the job runs, its submitter has more than the last checkpoint does.
            let may_be_stale = !tail.has_end && self.may_yet_run();
            if may_be_stale && self.print_from_submitter(false).await? && self.printer.has_begun() {
                return Ok(());
            }
            return Ok(self.printer.print_tail(&tail.bytes)?);
        } else if self.printer.has_begun() || self.print_from_submitter(false).await? {
            return Ok(());
        }
        if let Some(job) = self.job().filter(|job| self.is_yet_to_start(job)) {
            bail!(not_started(&job));
        }
        let LogId { job, attempt, .. } = &self.id;
        let usual = match self.job().filter(|job| job.status.job_status.is_none()) {
            Some(job) if job.status.phase.is_final() => "Ray never ran it",
            _ => "Ray does not have it, and no ConfigMap does. If the operator has a --log-store, give that here too",
        };
        let cause = if self.failures.is_empty() {
            usual.to_owned()
        } else {
            self.failures.join("; ")
        };
        bail!("found no log of attempt {attempt} of RayJob {job}. {cause}")
    }

    /// Remembers why a place failed, so that the next can be tried. A reader that has gone ends the search.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if !output::is_broken_pipe(&error) => {
                self.failures.push(format!("{error:#}"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// As it is now, while its status is about this attempt.
    fn job(&self) -> Option<Arc<RayJob>> {
        let job = self.live.job(&self.id.namespace, &self.id.job).ok();
        job.filter(|job| job.metadata.uid == self.id.uid && latest_attempt(job) == self.id.attempt)
    }

    fn is_yet_to_start(&self, job: &RayJob) -> bool {
        let is_refused = job.status.phase == Phase::ValidationFailed && job.status.failed == 0;
        let has_no_driver = matches!(job.status.job_status, None | Some(JobStatus::Pending));
        has_no_driver && (is_refused || self.may_yet_run())
    }

    fn may_yet_run(&self) -> bool {
        let has_started =
            |job: &RayJob| rayprism_api::AttemptRecord::stored(job).is_some_and(|record| record.number > 0);
        self.job().is_some_and(|job| match job.status.phase {
            Phase::Suspended => !has_started(&job),
            Phase::ValidationFailed => !outcome::is_over(&job),
            phase => phase == Phase::New || phase.is_active(),
        })
    }

    /// Returns whether Ray has given all of it.
    async fn follow(&mut self) -> Result<bool> {
        let mut told = BTreeSet::new();
        loop {
            let (started, may_yet_run) = (Instant::now(), self.may_yet_run());
            self.failures.clear();
            let found = self.print_from_ray(false).await?;
            if found == InRay::Whole || (found == InRay::Absent && !may_yet_run) {
                return Ok(found == InRay::Whole);
            } else if found == InRay::SoFar {
                self.printer.flush()?;
            } else if self.may_yet_run() && self.job().is_some_and(|job| job.status.job_status.is_some()) {
                // Until Ray has the job, a dashboard that does not answer is only starting.
                self.failures
                    .iter()
                    .filter(|failure| told.insert(failure.to_string()))
                    .for_each(output::warning);
            }
            // Ray can send a file only from its start. The head spends no more than a tenth of its time on that.
            tokio::time::sleep(SHORTEST_PAUSE.max(started.elapsed() * if found == InRay::SoFar { 10 } else { 0 }))
                .await;
        }
    }

    /// `is_last` says that the log will not be read again, so its start can be left out if that is not wanted.
    async fn print_from_ray(&mut self, is_last: bool) -> Result<InRay> {
        let Some(job) = self.job() else {
            return Ok(InRay::Absent);
        };
        let Some((dashboard, subject)) = self.live.with_world(|world| log_in_ray(&job, world)).await? else {
            return Ok(InRay::Absent);
        };
        let dashboards = Dashboards::through_api_server(self.client.clone());
        let mut log = DriverLog::new(&dashboards, dashboard, subject);
        let print = async {
            let Some(driver) = log.driver().await?.filter(|driver| driver.has_log()) else {
                return Ok(InRay::Absent);
            };
            let last_lines = self.printer.last_lines().filter(|_| is_last);
            self.printer.print_stream(log.read(&driver, last_lines).await?).await?;
            anyhow::Ok(if driver.has_ended { InRay::Whole } else { InRay::SoFar })
        };
        let printed = print.await.context("cannot read it from Ray");
        if printed.is_err() && is_last {
            self.printer.discard_held();
        }
        Ok(self.note(printed)?.unwrap_or(InRay::Absent))
    }

    /// Returns whether there was one. `must_be_whole` passes over a submitter that does not say that it has all.
    async fn print_from_submitter(&mut self, must_be_whole: bool) -> Result<bool> {
        let Some(job) = self.job() else { return Ok(false) };
        let mut submitters = self.live.with_world(|world| submitters(&job, world)).await?;
        submitters.retain(|(pod, _)| pod.status.phase != "Pending" && (pod.has_printed_log() || !must_be_whole));
        let Some((pod, container)) = submitters
            .into_iter()
            .max_by_key(|(pod, _)| pod.metadata.creation_timestamp.clone())
        else {
            return Ok(false);
        };
        let target = Kind::POD.named(&pod.metadata.namespace, &pod.metadata.name);
        let printed = self
            .client
            .container_log(&target, &container)
            .await
            .with_context(|| format!("cannot read the log of {target}"));
        let Some(printed) = self.note(printed)? else {
            return Ok(false);
        };
        let log = without_own_lines(&printed, &job.status.job_id);
        self.printer.print_tail(log)?;
        // It prints nothing for a job that failed before its driver started, whose log the operator saves.
        Ok(!log.is_empty() || job.status.job_status != Some(JobStatus::Failed))
    }

    async fn saved_tail(&mut self) -> Option<Tail> {
        let found = Tail::find(self.client, &self.id)
            .await
            .context("cannot read its ConfigMap");
        self.note(found).ok()??
    }

    async fn print_from_store(&mut self, store: &LogStore, tail: Option<&Tail>) -> Result<()> {
        let logs = store.list(&self.id.namespace, &self.id.job).await?;
        let log = best_of(&logs, &self.id).context("it does not have the log")?;
        self.printer.print_stream(store.read(log)).await?;
        // The end of a log whose head was being deleted is read for longer than the rest of it.
        if let Some(tail) = tail.filter(|_| !log.is_whole) {
            self.printer.print_rest(&tail.bytes)?;
        }
        Ok(())
    }
}

/// Why a job has no log yet, and what to do.
fn not_started(job: &RayJob) -> String {
    let name = &job.metadata.name;
    let status = &job.status;
    let state = match status.phase {
        Phase::ValidationFailed => {
            return format!("RayJob {name} has no log, since it was refused: {}", status.message);
        }
        Phase::New => "it is new".to_owned(),
        Phase::Running if status.job_status.is_some() => "it is PENDING in Ray".to_owned(),
        Phase::Running => "it is being submitted".to_owned(),
        phase => format!("it is {phase}"),
    };
    format!(
        "RayJob {name} has not started yet: {state}. Add -f to wait for its log, or see what it waits for: rayprism \
         explain {name} -n {}",
        job.metadata.namespace
    )
}

pub fn best_of<'a>(logs: &'a [StoredLog], id: &LogId) -> Option<&'a StoredLog> {
    let best = logs.iter().filter(|log| log.id == *id).max_by_key(|log| log.is_whole)?;
    if !best.is_whole {
        output::warning("this is only a part of the log: its driver still ran, or the rest could not be read");
    }
    Some(best)
}

/// Each Pod that may print the log, with the container that would.
fn submitters(job: &RayJob, world: &dyn World) -> Vec<(Arc<Pod>, String)> {
    let batch_jobs = world.owned(&Kind::JOB, &job.metadata);
    let of_jobs = batch_jobs.iter().flat_map(|batch_job| {
        let pods = world.pods(&batch_job.metadata).into_iter();
        pods.filter(|pod| batch_job.metadata.name == job.metadata.name || pod.has_printed_log())
    });
    let with_first = |pod: Arc<Pod>| Some((pod.clone(), pod.spec.containers.first()?.name.clone()));
    let cluster = world.cluster(&job.metadata.namespace, &job.status.ray_cluster_name);
    let nodes = cluster
        .iter()
        .filter(|it| it.metadata.is_controlled_by(&job.metadata))
        .flat_map(|it| world.pods(&it.metadata));
    let heads = nodes.filter(|pod| pod.spec.containers.iter().any(|container| container.name == SIDECAR));
    of_jobs
        .filter_map(with_first)
        .chain(heads.map(|head| (head, SIDECAR.to_owned())))
        .collect()
}
