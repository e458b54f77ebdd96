//! Reading a cluster from the command line, and asking the controllers what they would make of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use rayprism_api::cluster::{RayCluster, RayClusterStatus};
use rayprism_api::guest::{JobRecord, SubmitOutcome};
use rayprism_api::job::{AttemptRecord, RayJob};
use rayprism_api::json::Json;
use rayprism_api::object::{Kind, Object};
use rayprism_core::job::{Answer, JobDecision, Modes, RayView};
use rayprism_core::{Config, Decision, World, cluster, job};
use rayprism_operator::api::{Api, Client, Filter, Scope};
use rayprism_operator::cache::{Cache, Item, View, Watches};

const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone, clap::Args)]
pub struct Connection {
    /// [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Connection {
    pub async fn client(&self) -> Result<Client> {
        Ok(Client::connect(self.kubeconfig.as_deref(), None).await?)
    }
}

/// Every object of a kind, in one namespace or in all.
pub async fn list(
    api: &dyn Api,
    kind: &Kind,
    namespace: Option<&str>,
    filter: Filter,
) -> rayprism_operator::api::Result<Vec<Object>> {
    let objects = api.list(&Scope { kind: kind.clone(), namespace: namespace.map(String::from), filter }).await?;
    Ok(objects.into_iter().map(Object::abridged).collect())
}

/// A read-only copy of what the operator would know.
pub struct Live {
    pub api: Arc<dyn Api>,
    pub cache: Arc<Cache>,
    watches: Watches,
}

impl Live {
    pub async fn open(client: Client, namespace: Option<&str>) -> Result<Self> {
        let (api, cache): (Arc<dyn Api>, _) = (Arc::new(client), Arc::new(Cache::new(|_| {})));
        // A watch would keep trying, where a person wants to hear at once that nobody answers.
        let probe =
            Scope { kind: Kind::RAY_JOB, namespace: namespace.map(String::from), filter: Filter::Named("-".into()) };
        api.list(&probe).await.context("cannot read RayJobs")?;
        let watches = Watches::new(api.clone(), cache.clone(), namespace.map(String::from).into_iter().collect());
        let live = Self { api, cache, watches };
        for kind in [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::POD] {
            live.load(&kind).await?.with_context(|| format!("cannot read {}s", kind.kind))?;
        }
        Ok(live)
    }

    async fn load(&self, kind: &Kind) -> Result<rayprism_operator::api::Result<()>> {
        tokio::time::timeout(DEADLINE, self.watches.ensure(kind))
            .await
            .map_err(|_| anyhow!("the API server did not list {kind}"))
    }

    pub fn job(&self, namespace: &str, name: &str) -> Result<Arc<RayJob>> {
        let job = self.cache.get(&Kind::RAY_JOB.named(namespace, name)).and_then(Item::into_job);
        job.with_context(|| format!("there is no RayJob {name} in the namespace {namespace}"))
    }

    /// Runs `look` until it has had every kind that it asks for.
    pub async fn with_world<T>(&self, mut look: impl FnMut(&dyn World) -> T) -> Result<T> {
        loop {
            let world = View::new(&self.cache, &self.watches);
            let seen = look(&world);
            let Some(kind) = world.missed().pop() else { return Ok(seen) };
            if let Err(error) = self.load(&kind).await? {
                crate::output::warning(format_args!("going on without {}s: {error}", kind.kind));
            }
        }
    }

    /// The next pass over a job, if Ray still says what the job's status does.
    pub async fn decide_job(&self, job: &RayJob, config: &Config, modes: &dyn Modes) -> Result<JobDecision> {
        self.with_world(|world| {
            let observation = job::Observation { now: Timestamp::now(), config, job, world, modes, ray: None };
            let first = job::reconcile(&observation, &mut job::Memory::default());
            let Some(task) = &first.ray else { return first };
            let view = RayView {
                subject: task.subject.clone(),
                epoch: task.epoch,
                answer: answer_in_status(job),
                since: observation.now,
                submit: SubmitOutcome::None,
                stop_sent: false,
            };
            job::reconcile(&job::Observation { ray: Some(&view), ..observation }, &mut job::Memory::default())
        })
        .await
    }

    pub async fn decide_cluster(&self, cluster: &RayCluster, config: &Config) -> Result<Decision<RayClusterStatus>> {
        self.with_world(|world| {
            let observation =
                cluster::Observation { now: Timestamp::now(), config, cluster, world, new_token: &String::new };
            cluster::reconcile(&observation, &mut cluster::Memory::default())
        })
        .await
    }
}

fn answer_in_status(job: &RayJob) -> Answer {
    let (status, record) = (&job.status, AttemptRecord::stored(job).unwrap_or_default());
    if status.job_status_check_failure_start_time.is_some()
        || (status.job_status.is_none() && !status.ray_cluster_status.is_ready())
    {
        return Answer::Silent(status.message.clone());
    }
    let started_at = status.ray_job_info.start_time.as_ref().map(|time| time.0);
    let job = status.job_status.map(|job_status| JobRecord {
        message: status.message.clone(),
        started_at,
        ..job_status.into()
    });
    Answer::Given { session: if record.session.is_empty() { "<session>".to_owned() } else { record.session }, job }
}

/// The mode of the job's attempt, or of its next one.
pub fn mode_of(job: &RayJob) -> String {
    let recorded = AttemptRecord::stored(job).filter(|record| record.number > 0 && record.is_current(job));
    recorded.map_or_else(|| spec_of(&job.spec).submission_mode, |record| record.mode)
}

pub fn spec_of(spec: &Json) -> rayprism_api::job::RayJobSpec {
    spec.parse("spec").unwrap_or_default()
}
