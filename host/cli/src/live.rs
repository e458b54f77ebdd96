//! Reading a cluster from the command line, and asking the controllers what they would make of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rayprism_api::guest::JobRecord;
use rayprism_api::{
    AttemptRecord, Json, Kind, Object, RayCluster, RayClusterPool, RayClusterStatus, RayCronJob, RayJob, RayService,
};
use rayprism_core::job::{Answer, JobDecision, Modes, RayView};
use rayprism_core::policy::Policies;
use rayprism_core::{Config, Decision, World, cluster, job};
use rayprism_operator::guests::saved;
use rayprism_operator::kube::cache::{Cache, CachedClient, Item};
use rayprism_operator::kube::{self, Api, Client, Filter, Scope};

const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone, clap::Args)]
pub struct Connection {
    /// [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        Ok(Client::connect(
            self.kubeconfig.as_deref(),
            self.context.as_deref(),
            None,
        )?)
    }
}

/// Every object of a kind, in one namespace or in all.
pub async fn list(api: &dyn Api, kind: &Kind, namespace: Option<&str>, filter: Filter) -> kube::Result<Vec<Object>> {
    let objects = api
        .list(&Scope {
            kind: kind.clone(),
            namespace: namespace.map(String::from),
            filter,
        })
        .await?;
    Ok(objects.into_iter().map(Object::abridged).collect())
}

/// A saved revision's component and config. Any operator's copy will do, since its name comes from its content.
pub async fn saved_component(api: &dyn Api, revision: &str) -> Result<(Vec<u8>, Json)> {
    let descriptions = list(api, &Kind::CONFIG_MAP, None, Filter::HasLabel(saved::LABEL)).await?;
    let holder = descriptions
        .into_iter()
        .map(|it| it.metadata)
        .find(|it| it.label(saved::LABEL) == Some(revision));
    let namespace = holder
        .with_context(|| format!("revision {revision} is not saved"))?
        .namespace;
    let saved = saved::list(api, &namespace)
        .await?
        .into_iter()
        .find(|saved| saved.revision == revision);
    let saved = saved.with_context(|| format!("revision {revision} cannot be read"))?;
    Ok((saved.component(api, &namespace).await?, saved.config))
}

/// A read-only copy of what the operator would know.
pub struct Live {
    pub api: Arc<dyn Api>,
    pub cache: Arc<Cache>,
    client: CachedClient,
}

impl Live {
    pub async fn open(client: Client, namespace: Option<&str>) -> Result<Self> {
        let (api, cache): (Arc<dyn Api>, _) = (Arc::new(client), Arc::new(Cache::new(|_| {})));
        // A watch would keep trying, where a person wants to hear at once that nobody answers.
        let probe = Scope {
            kind: Kind::RAY_JOB,
            namespace: namespace.map(String::from),
            filter: Filter::Named("-".into()),
        };
        api.list(&probe).await.context("cannot read RayJobs")?;
        let client = CachedClient::new(
            api.clone(),
            cache.clone(),
            namespace.map(String::from).into_iter().collect(),
        );
        let live = Self { api, cache, client };
        for kind in [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::POD] {
            live.load(&kind)
                .await?
                .with_context(|| format!("cannot read {}s", kind.kind))?;
        }
        Ok(live)
    }

    async fn load(&self, kind: &Kind) -> Result<kube::Result<()>> {
        let listed = tokio::time::timeout(DEADLINE, self.client.watches.ensure(kind)).await;
        listed
            .ok()
            .with_context(|| format!("the API server did not list {kind}"))
    }

    pub fn job(&self, namespace: &str, name: &str) -> Result<Arc<RayJob>> {
        let job = self
            .cache
            .get(&Kind::RAY_JOB.named(namespace, name))
            .and_then(Item::try_as_job);
        job.with_context(|| format!("there is no RayJob {name} in the namespace {namespace}"))
    }

    pub fn cluster(&self, namespace: &str, name: &str) -> Result<Arc<RayCluster>> {
        let cluster = self
            .cache
            .get(&Kind::RAY_CLUSTER.named(namespace, name))
            .and_then(Item::try_as_cluster);
        cluster.with_context(|| format!("there is no RayCluster {name} in the namespace {namespace}"))
    }

    pub async fn pools(&self) -> Result<Vec<Arc<RayClusterPool>>> {
        Ok(self
            .optional(&Kind::RAY_CLUSTER_POOL)
            .await?
            .filter_map(Item::try_as_pool)
            .collect())
    }

    pub async fn services(&self) -> Result<Vec<Arc<RayService>>> {
        Ok(self
            .optional(&Kind::RAY_SERVICE)
            .await?
            .filter_map(Item::try_as_service)
            .collect())
    }

    pub async fn cron_jobs(&self) -> Result<Vec<Arc<RayCronJob>>> {
        Ok(self
            .optional(&Kind::RAY_CRON_JOB)
            .await?
            .filter_map(Item::try_as_cron_job)
            .collect())
    }

    /// Decisions see none of the kind until this has been called. Without its CRD there are none.
    async fn optional(&self, kind: &Kind) -> Result<std::vec::IntoIter<Item>> {
        if let Some(error) = self.load(kind).await?.err().filter(|error| error.code != 404) {
            crate::output::warning(format_args!("going on without {}s: {error}", kind.kind));
        }
        Ok(self.cache.all(kind).into_iter())
    }

    /// Runs `look` until it has had every kind that it asks for.
    pub async fn with_world<T>(&self, mut look: impl FnMut(&dyn World) -> T) -> Result<T> {
        loop {
            let kind = match self.client.read(&mut look) {
                Ok(seen) => return Ok(seen),
                Err(unwatched) => unwatched,
            };
            if let Err(error) = self.load(&kind).await? {
                crate::output::warning(format_args!("going on without {}s: {error}", kind.kind));
            }
        }
    }

    /// The next decision about a job, if Ray still says what the job's status does.
    pub async fn decide_job(
        &self,
        job: &RayJob,
        config: &Config,
        modes: &dyn Modes,
        policies: &dyn Policies,
    ) -> Result<JobDecision> {
        self.with_world(|world| {
            let (now, memory) = (Timestamp::now(), job::Memory::default());
            let decide = |ray| {
                job::decide(&job::observe(
                    job,
                    &memory,
                    job::Sources {
                        now,
                        config,
                        world,
                        modes,
                        policies,
                        ray,
                    },
                ))
                .0
            };
            let first = decide(None);
            let view = first
                .ray
                .as_ref()
                .map(|task| RayView::new(task, answer_in_status(job), now));
            view.as_ref().map_or(first, |view| decide(Some(view)))
        })
        .await
    }

    pub async fn decide_cluster(
        &self,
        cluster: &RayCluster,
        config: &Config,
        policies: &dyn Policies,
    ) -> Result<Decision<RayClusterStatus>> {
        self.with_world(|world| {
            let sources = cluster::Sources {
                now: Timestamp::now(),
                config,
                world,
                policies,
                new_token: &String::new,
            };
            cluster::decide(&cluster::observe(cluster, &cluster::Memory::default(), &sources)).0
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
    let job = status.job_status.map(|it| JobRecord {
        message: status.message.clone(),
        started_at,
        ..it.into()
    });
    Answer::Given {
        session: if record.session.is_empty() {
            "<session>".to_owned()
        } else {
            record.session
        },
        job,
    }
}

pub fn spec_of(spec: &Json) -> rayprism_api::job::RayJobSpec {
    spec.parse("spec").unwrap_or_default()
}
