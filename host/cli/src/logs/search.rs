//! Looks for one attempt's log in each place where it may be, and prints the most complete copy.
//!
//! The places are tried in this order:
//!
//! 1. Ray, while the job's cluster runs.
//! 2. A submitter that has printed the whole log.
//! 3. The ConfigMap with the log's end, if that has all that is wanted.
//! 4. The log store.
//! 5. Whatever part the ConfigMap or a submitter has.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rayprism_api::{JobStatus, Kind, Phase, RayJob};
use rayprism_core::job::log_in_ray;
use rayprism_operator::kube::Client;
use rayprism_operator::logs::{LogId, LogStore, Tail, without_submitter_lines};
use rayprism_operator::ray::{Dashboards, DriverLog};

use super::attempts::{self, latest_attempt};
use super::printer::Printer;
use super::store;
use super::submitter::{self, Needs, Submitter};
use crate::live::Live;
use crate::output;

/// The shortest pause between two reads of a log that is followed.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// Ray can send a file only from its start. With a pause this many times as long as a read, the head spends no more
/// than a tenth of its time on that.
const PAUSE_PER_READ_TIME: u32 = 10;

/// Returns the last lines of the latest attempt's log, if they can be had without the log store.
pub async fn last_lines(live: &Live, client: &Client, job: &RayJob, lines: usize) -> Option<Vec<u8>> {
    let id = LogId::new(&job.metadata, latest_attempt(job));
    let mut text = Vec::new();
    let mut printer = Printer::new(&mut text, Some(lines));
    let search = Search::new(live, client, id, &mut printer);
    search.print_without_store().await.ok()?;
    printer.flush().ok()?;
    Some(text)
}

/// The search for one attempt's log.
pub struct Search<'a, W> {
    live: &'a Live,
    client: &'a Client,
    id: LogId,
    printer: &'a mut Printer<W>,
    /// The errors of the places that may have the log, but could not be read.
    errors: Vec<String>,
}

/// How much of the log Ray has given.
#[derive(PartialEq)]
enum InRay {
    Nothing,
    /// The driver still runs.
    SoFar,
    Whole,
}

/// How often the log is read from Ray.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// Ray may leave out the start of the log, if only its last lines are wanted.
    Once,
    /// Each read begins at the start, so that it can be matched with the earlier ones.
    Repeatedly,
}

impl<'a, W: Write> Search<'a, W> {
    pub fn new(live: &'a Live, client: &'a Client, id: LogId, printer: &'a mut Printer<W>) -> Self {
        Self {
            live,
            client,
            id,
            printer,
            errors: Vec::new(),
        }
    }

    /// Prints the log as it is now.
    pub async fn print(mut self, store: Option<&LogStore>) -> Result<()> {
        if self.print_from_ray(Reading::Once).await? != InRay::Nothing {
            return Ok(());
        }
        self.print_from_copies(store).await
    }

    /// Prints the log as it grows, until the attempt has ended.
    pub async fn follow(mut self, store: Option<&LogStore>) -> Result<()> {
        if self.follow_in_ray().await? == InRay::Whole {
            return Ok(());
        }
        self.print_from_copies(store).await
    }

    /// Prints the log from Ray, a submitter or the ConfigMap, with no warning if that is only a part.
    async fn print_without_store(mut self) -> Result<()> {
        if self.print_from_ray(Reading::Once).await? != InRay::Nothing {
            return Ok(());
        }
        if self.print_from_submitter(Needs::WholeLog).await? {
            return Ok(());
        }
        let tail = self.read_saved_tail().await?;
        self.print_any_part(tail.as_ref()).await
    }

    /// Prints the log from the best place other than Ray. If no place is known to have all that is wanted, it prints a
    /// part and warns. It fails if there is not even a part.
    async fn print_from_copies(&mut self, store: Option<&LogStore>) -> Result<()> {
        if self.print_from_submitter(Needs::WholeLog).await? {
            return Ok(());
        }

        let tail = self.read_saved_tail().await?;
        if let Some(tail) = &tail
            && tail.has_end
        {
            if tail.has_start {
                return Ok(self.printer.print_whole(&tail.bytes)?);
            }
            if self.printer.is_enough(&tail.bytes) {
                return Ok(self.printer.print_tail(&tail.bytes)?);
            }
        }

        if self.print_from_store(store, tail.as_ref()).await? {
            return Ok(());
        }

        self.print_any_part(tail.as_ref()).await?;
        for error in &self.errors {
            output::warning(error);
        }
        output::warning("this may be only a part of the log");
        Ok(())
    }

    /// Prints what is new in Ray's log again and again. It returns `Whole` once the driver has ended, or `Nothing` once
    /// a read gives nothing and the attempt is over.
    async fn follow_in_ray(&mut self) -> Result<InRay> {
        let mut reported_errors = BTreeSet::new();
        loop {
            let read_started = Instant::now();
            // This is noted before the read, so that a job which ends during a failed read gets one more.
            let may_yet_run = self.may_yet_run();
            self.errors.clear();
            let pause = match self.print_from_ray(Reading::Repeatedly).await? {
                InRay::Whole => return Ok(InRay::Whole),
                InRay::Nothing if !may_yet_run => return Ok(InRay::Nothing),
                InRay::Nothing => {
                    self.warn_of_new_errors(&mut reported_errors);
                    MIN_PAUSE
                }
                InRay::SoFar => {
                    self.printer.flush()?;
                    MIN_PAUSE.max(read_started.elapsed() * PAUSE_PER_READ_TIME)
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// Tells the user once of each error that keeps a running job's log from being read.
    fn warn_of_new_errors(&self, reported: &mut BTreeSet<String>) {
        // Until Ray has the job, a dashboard that does not answer is only starting.
        let runs_in_ray = self
            .job()
            .is_some_and(|job| attempts::may_yet_run(&job) && job.status.job_status.is_some());
        if !runs_in_ray {
            return;
        }
        for error in &self.errors {
            if reported.insert(error.clone()) {
                output::warning(error);
            }
        }
    }

    /// Reads the log from Ray once, and prints what is new. A failed read is recorded and counts as `Nothing`, even if
    /// a part was printed.
    async fn print_from_ray(&mut self, reading: Reading) -> Result<InRay> {
        let Some(job) = self.job() else {
            return Ok(InRay::Nothing);
        };
        let Some((dashboard, subject)) = self.live.with_world(|world| log_in_ray(&job, world)).await? else {
            return Ok(InRay::Nothing);
        };
        let dashboards = Dashboards::through_api_server(self.client.clone());
        let log = DriverLog::new(&dashboards, dashboard, subject);
        match self.print_driver_log(log, reading).await {
            Ok(in_ray) => Ok(in_ray),
            Err(error) => {
                if reading == Reading::Once {
                    self.printer.discard_held();
                }
                self.record(error.context("cannot read it from Ray"))?;
                Ok(InRay::Nothing)
            }
        }
    }

    /// Prints the driver's log if it has one. The driver's state is read first, so `Whole` means that it had ended
    /// before its log was read.
    async fn print_driver_log(&mut self, mut log: DriverLog<'_>, reading: Reading) -> Result<InRay> {
        let driver = match log.driver().await? {
            Some(driver) if driver.has_log() => driver,
            _ => return Ok(InRay::Nothing),
        };
        let last_lines = match reading {
            Reading::Once => self.printer.last_lines(),
            Reading::Repeatedly => None,
        };
        let chunks = log.read(&driver, last_lines).await?;
        self.printer.print_stream(chunks).await?;
        Ok(if driver.has_ended { InRay::Whole } else { InRay::SoFar })
    }

    /// Prints the log from the job's newest submitter that has what `needs` asks for, and returns whether there was one
    /// that had it. A failed read is recorded, and gives `false`.
    async fn print_from_submitter(&mut self, needs: Needs) -> Result<bool> {
        let Some(job) = self.job() else {
            return Ok(false);
        };
        let newest = self.live.with_world(|world| submitter::newest(&job, world, needs));
        let Some(Submitter { pod, container }) = newest.await? else {
            return Ok(false);
        };
        let target = Kind::POD.named(&pod.metadata.namespace, &pod.metadata.name);
        let container_log = match self.client.container_log(&target, &container).await {
            Ok(container_log) => container_log,
            Err(error) => {
                self.record(anyhow!(error).context(format!("cannot read the log of {target}")))?;
                return Ok(false);
            }
        };
        let log = without_submitter_lines(&container_log, &job.status.job_id);
        self.printer.print_tail(log)?;
        // A submitter prints nothing for a job that failed before its driver started. The operator saves that log.
        let failed_before_driver = log.is_empty() && job.status.job_status == Some(JobStatus::Failed);
        Ok(!failed_before_driver)
    }

    /// Reads the end of the log from its ConfigMap. A failed read is recorded, and gives `None`.
    async fn read_saved_tail(&mut self) -> Result<Option<Tail>> {
        match Tail::find(self.client, &self.id).await {
            Ok(tail) => Ok(tail),
            Err(error) => {
                self.record(anyhow!(error).context("cannot read its ConfigMap"))?;
                Ok(None)
            }
        }
    }

    /// Prints the log from the store that the user gave, or else from the one that the log's ConfigMap names. It
    /// returns whether that worked.
    async fn print_from_store(&mut self, given: Option<&LogStore>, tail: Option<&Tail>) -> Result<bool> {
        let named_url = tail.and_then(|tail| tail.store.as_deref());
        let printed = match (given, named_url) {
            (Some(store), _) => self.print_from_open_store(store, tail).await,
            (None, Some(url)) => match LogStore::open(url) {
                Ok(store) => self.print_from_open_store(&store, tail).await,
                Err(error) => Err(anyhow!(error).context("the log store that the job's ConfigMap names")),
            },
            (None, None) => return Ok(false),
        };
        if let Err(error) = printed {
            self.record(error)?;
            return Ok(false);
        }
        Ok(true)
    }

    async fn print_from_open_store(&mut self, store: &LogStore, tail: Option<&Tail>) -> Result<()> {
        store::print_attempt(store, &self.id, tail, self.printer)
            .await
            .with_context(|| store.url().to_owned())
    }

    /// Prints the ConfigMap's `tail`, or what a submitter has if that may be newer. Without a `tail`, it turns to a
    /// submitter only if nothing has been received yet, and fails if there is none.
    async fn print_any_part(&mut self, tail: Option<&Tail>) -> Result<()> {
        let Some(tail) = tail else {
            if self.printer.has_begun() || self.print_from_submitter(Needs::AnyPart).await? {
                return Ok(());
            }
            return Err(self.no_log_error());
        };
        // While the job runs, its submitter has more of the log than the operator last saved.
        let may_be_stale = !tail.has_end && self.may_yet_run();
        if may_be_stale {
            let has_submitter = self.print_from_submitter(Needs::AnyPart).await?;
            if has_submitter && self.printer.has_begun() {
                return Ok(());
            }
        }
        Ok(self.printer.print_tail(&tail.bytes)?)
    }

    /// Says why no place has the log.
    fn no_log_error(&self) -> anyhow::Error {
        let job = self.job();
        if let Some(job) = &job
            && attempts::is_yet_to_start(job)
        {
            return not_started_error(job);
        }
        let never_ran = job.is_some_and(|job| job.status.job_status.is_none() && job.status.phase.is_final());
        let cause = if !self.errors.is_empty() {
            &self.errors.join("; ")
        } else if never_ran {
            "Ray never ran it"
        } else {
            "Ray does not have it, and no ConfigMap does. If the operator has a --log-store, give that here too"
        };
        let LogId { job, attempt, .. } = &self.id;
        anyhow!("found no log of attempt {attempt} of RayJob {job}. {cause}")
    }

    /// Remembers why a place could not be read, so that the search can go on. If our own reader has gone, it returns
    /// the error instead, which ends the search.
    fn record(&mut self, error: anyhow::Error) -> Result<()> {
        if output::is_broken_pipe(&error) {
            return Err(error);
        }
        self.errors.push(format!("{error:#}"));
        Ok(())
    }

    /// Returns the job as it is now, for as long as its status is about this attempt.
    fn job(&self) -> Option<Arc<RayJob>> {
        attempts::job_of_log(self.live, &self.id).filter(|job| latest_attempt(job) == self.id.attempt)
    }

    fn may_yet_run(&self) -> bool {
        self.job().is_some_and(|job| attempts::may_yet_run(&job))
    }
}

/// Says why a job has no log yet, and what to do.
fn not_started_error(job: &RayJob) -> anyhow::Error {
    let name = &job.metadata.name;
    let namespace = &job.metadata.namespace;
    let status = &job.status;
    let state = match status.phase {
        Phase::ValidationFailed => {
            return anyhow!("RayJob {name} has no log, since it was refused: {}", status.message);
        }
        Phase::New => "new".to_owned(),
        Phase::Running if status.job_status.is_some() => "PENDING in Ray".to_owned(),
        Phase::Running => "being submitted".to_owned(),
        phase => phase.to_string(),
    };
    anyhow!(
        "RayJob {name} has not started yet: it is {state}. Add -f to wait for its log, or see what it waits for: \
         rayprism explain {name} -n {namespace}"
    )
}
