//! What a trial works with: a fresh cluster, and a view of the jobs in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use rayprism_api::cluster::RayClusterStatus;
use rayprism_api::job::{JobStatus, Phase, RayJobStatus};
use rayprism_api::object::{Kind, Object, ObjectRef};
use rayprism_api::pool::RayClusterPoolStatus;
use rayprism_operator::kube::{Api, Client, Filter, Scope, WatchEvent};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::contender::{Contender, Process, Samples};
use crate::lab;

pub const NAMESPACE: &str = "default";
/// Requests at once, from a user with many jobs.
pub const CLIENTS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(1200);
const SHORT_PATIENCE: Duration = Duration::from_secs(180);

pub struct Stage {
    pub api: Client,
    pub seen: Arc<Mutex<Seen>>,
    contender: Contender,
    folder: tempfile::TempDir,
    /// Of the operator that must keep running.
    operator: Mutex<Weak<Samples>>,
}

#[derive(Default)]
pub struct Seen {
    /// By name, which no two share even across namespaces.
    pub jobs: BTreeMap<String, Job>,
    /// Those that exist, and whether each is ready.
    pub clusters: BTreeMap<String, bool>,
    pub clusters_ever: BTreeSet<String>,
}

#[derive(Default)]
pub struct Job {
    pub namespace: String,
    pub uid: String,
    pub status: RayJobStatus,
    /// When its status first showed Ray's result.
    pub noticed: Option<Instant>,
}

impl Seen {
    pub fn count(&self, test: impl Fn(&RayJobStatus) -> bool) -> usize {
        self.jobs.values().filter(|job| test(&job.status)).count()
    }

    pub fn complete(&self) -> usize {
        self.count(|status| status.phase == Phase::Complete)
    }

    pub fn running(&self) -> usize {
        self.count(|status| status.job_status == Some(JobStatus::Running))
    }

    fn note_job(&mut self, job: Object, exists: bool) -> Option<()> {
        let (status, metadata): (RayJobStatus, _) = (job.field("status"), job.metadata);
        if !exists {
            return self.jobs.remove(&metadata.name).map(drop);
        }
        let job = self.jobs.entry(metadata.name).or_default();
        job.noticed = job
            .noticed
            .or(status.job_status.is_some_and(JobStatus::is_final).then(Instant::now));
        (job.namespace, job.uid, job.status) = (metadata.namespace, metadata.uid, status);
        Some(())
    }

    fn note_cluster(&mut self, cluster: Object, exists: bool) -> Option<()> {
        let (status, metadata): (RayClusterStatus, _) = (cluster.field("status"), cluster.metadata);
        self.clusters_ever.insert(metadata.name.clone());
        if exists {
            self.clusters.insert(metadata.name, status.is_ready())
        } else {
            self.clusters.remove(&metadata.name)
        }
        .map(drop)
    }
}

impl Stage {
    pub async fn new(contender: Contender, crds: &Path) -> Result<Self> {
        let others = [
            "crds/rayclusterpools.yaml",
            "crds/submissionmodes.yaml",
            "crds/raypolicies.yaml",
            "crds/rayservices.yaml",
        ]
        .map(|it| lab::workspace().join(it));
        for path in others.iter().map(|path| &**path).chain([crds]) {
            lab::run("kubectl", &["apply", "--server-side", "-f", &path.to_string_lossy()])?;
        }
        let api = Client::connect(None, None, None)?;
        let stage = Self {
            api,
            seen: Arc::default(),
            contender,
            folder: tempfile::tempdir()?,
            operator: Mutex::default(),
        };
        stage.until_served().await?;
        stage.follow(Kind::RAY_JOB, Seen::note_job);
        stage.follow(Kind::RAY_CLUSTER, Seen::note_cluster);
        Ok(stage)
    }

    async fn until_served(&self) -> Result<()> {
        let started = Instant::now();
        for kind in [
            Kind::RAY_JOB,
            Kind::RAY_CLUSTER,
            Kind::RAY_CLUSTER_POOL,
            Kind::SUBMISSION_MODE,
            Kind::RAY_POLICY,
        ] {
            let scope = Scope {
                kind,
                namespace: None,
                filter: Filter::All,
            };
            while let Err(error) = (&self.api as &dyn Api).list(&scope).await {
                ensure!(started.elapsed() < SHORT_PATIENCE, error);
                sleep(Duration::from_millis(200)).await;
            }
        }
        Ok(())
    }

    fn follow(&self, kind: Kind, note: fn(&mut Seen, Object, bool) -> Option<()>) {
        let (seen, mut events) = (
            self.seen.clone(),
            self.api.watch(&Scope {
                kind,
                namespace: None,
                filter: Filter::All,
            }),
        );
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(WatchEvent::Present(object)) => note(&mut seen.lock(), object, true),
                    Ok(WatchEvent::Deleted(object)) => note(&mut seen.lock(), object, false),
                    _ => None,
                };
            }
        });
    }

    /// Returns the folder that holds the operator's log and its cache.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn is_for_peer(&self) -> bool {
        !matches!(self.contender, Contender::Rayprism)
    }

    pub fn start_replica(&self, host: &str) -> Result<Process> {
        self.contender.start("counted", self.folder.path(), Some(host), &[])
    }

    pub async fn start_operator(&self) -> Result<Process> {
        self.start_operator_with(&[]).await
    }

    pub async fn start_operator_with(&self, flags: &[&str]) -> Result<Process> {
        self.start_operator_as("counted", flags).await
    }

    pub async fn start_operator_as(&self, user: &str, flags: &[&str]) -> Result<Process> {
        let operator = self.contender.start(user, self.folder.path(), None, flags)?;
        *self.operator.lock() = Arc::downgrade(&operator.samples);
        self.until("the operator", |_| operator.is_ready())
            .await
            .map(|()| operator)
    }

    pub fn end_of_log(&self) -> String {
        let log = std::fs::read_to_string(self.folder.path().join("operator.log")).unwrap_or_default();
        rayprism_api::text::keep_end(&log, 3000)
    }

    pub async fn create(&self, objects: &[Value]) -> Result<()> {
        let create = |object| async move {
            let text = |pointer| {
                Value::pointer(object, pointer)
                    .and_then(Value::as_str)
                    .context("a bad manifest")
            };
            let kind = Kind::new(text("/apiVersion")?, text("/kind")?);
            let is_namespaced = kind.api_version.starts_with("ray.io/") || kind == Kind::RAY_CLUSTER_POOL;
            let namespace = text("/metadata/namespace").unwrap_or(if is_namespaced { NAMESPACE } else { "" });
            let target = kind.named(namespace, text("/metadata/name")?);
            self.api
                .create(&target, object)
                .await
                .map(drop)
                .with_context(|| format!("cannot create {target}"))
        };
        stream::iter(objects)
            .map(Ok)
            .try_for_each_concurrent(CLIENTS, create)
            .await
    }

    /// Returns once they have gone.
    pub async fn delete_jobs(&self) -> Result<()> {
        let identify = |(name, job): (&String, &Job)| (Kind::RAY_JOB.named(&job.namespace, name), job.uid.clone());
        let jobs: Vec<_> = self.seen.lock().jobs.iter().map(identify).collect();
        let delete = async |(job, uid): (ObjectRef, String)| self.api.delete(&job, &uid, false).await;
        stream::iter(jobs)
            .map(Ok)
            .try_for_each_concurrent(CLIENTS, &delete)
            .await?;
        self.until("the jobs to go", |seen| seen.jobs.is_empty()).await
    }

    pub async fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        self.list_in(NAMESPACE, kind).await
    }

    pub async fn list_in(&self, namespace: &str, kind: Kind) -> Result<Vec<Object>> {
        let scope = Scope {
            kind,
            namespace: Some(namespace.to_owned()),
            filter: Filter::All,
        };
        Ok((&self.api as &dyn Api).list(&scope).await?)
    }

    /// Returns once that many clusters can be taken from the only pool.
    pub async fn until_pool_has(&self, ready: i32) -> Result<()> {
        let started = Instant::now();
        loop {
            let status: Option<RayClusterPoolStatus> = self
                .list(Kind::RAY_CLUSTER_POOL)
                .await?
                .pop()
                .map(|it| it.field("status"));
            if status
                .as_ref()
                .is_some_and(|status| (status.replicas, status.ready_replicas) == (ready, ready))
            {
                return Ok(());
            }
            ensure!(started.elapsed() < SHORT_PATIENCE, "the pool did not fill: {status:?}");
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Returns once its Pods, and all others, have gone.
    pub async fn delete_all(&self, kind: Kind) -> Result<()> {
        for object in self.list(kind).await? {
            self.api
                .delete(&object.reference(), &object.metadata.uid, false)
                .await?;
        }
        self.until_none(Kind::POD).await
    }

    pub async fn until_none(&self, kind: Kind) -> Result<()> {
        self.until_none_in(NAMESPACE, kind).await
    }

    pub async fn until_none_in(&self, namespace: &str, kind: Kind) -> Result<()> {
        let started = Instant::now();
        // Kubernetes has a Service of its own in the default namespace.
        while self
            .list_in(namespace, kind.clone())
            .await?
            .iter()
            .any(|it| it.metadata.name != "kubernetes")
        {
            ensure!(started.elapsed() < SHORT_PATIENCE, "a {kind} was left behind");
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }

    pub async fn until(&self, what: &str, mut holds: impl FnMut(&Seen) -> bool) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !holds(&self.seen.lock()) {
            if Instant::now() > deadline || self.operator.lock().upgrade().is_some_and(|it| it.has_exited()) {
                bail!(
                    "gave up waiting for {what}; the operator's log ends:\n{}",
                    self.end_of_log()
                );
            }
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }
}
