//! Everything that a manifest leads to, found by running the controllers against a cluster of make-believe in which
//! every Pod is ready at once.

use std::cell::RefCell;
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::cluster::{self, RayCluster, RayClusterSpec};
use rayprism_api::condition::MODE_HEALTHY;
use rayprism_api::guest::{Event, SubmitOutcome};
use rayprism_api::job::{Phase, RayJob};
use rayprism_api::json::Json;
use rayprism_api::object::{Kind, Meta, Object};
use rayprism_api::pod::Pod;
use rayprism_api::validate;
use serde_json::{Value, json};

use crate::job::{self, Answer, Modes, RayView, Resolution};
use crate::{Config, Draft, Effect, World};

/// Enough for the largest valid cluster, which takes a pass for every 250 Pods.
const MAX_PASSES: usize = 64;
const PLACEHOLDER_TOKEN: &str = "<generated>";

#[derive(Debug, Default)]
pub struct Rendering {
    pub objects: Vec<Value>,
    /// What the operator itself would post to Ray.
    pub submission: Option<Json>,
    pub warnings: Vec<Event>,
}

/// An error says why the operator would refuse the job.
pub fn job(job: &RayJob, config: &Config, modes: &dyn Modes) -> Result<Rendering, String> {
    let mut job = RayJob { metadata: stored(&job.metadata), ..job.clone() };
    let stage = Stage::default();
    let mut spec = job::check(&job, config).0;
    // Show what the job leads to once it is admitted, and to whoever manages it.
    if spec.suspend && spec.shutdown_after_job_finishes && spec.cluster_selector.is_empty() || spec.managed_by.is_some()
    {
        (spec.suspend, spec.managed_by) = (false, None);
        job.spec = Json::of(&spec);
    }
    if let Resolution::Unknown { known } = modes.current(&job, &spec.submission_mode) {
        let (mode, known) = (&spec.submission_mode, known.join(", "));
        return Err(format!(
            "spec.submissionMode: there is no mode {mode}; the modes are {known}, and --module adds one"
        ));
    }
    if let Some(name) = spec.selected_cluster() {
        stage.stand_in_for(name, &job.metadata.namespace, config);
    }
    let (mut memory, mut view) = (job::Memory::default(), None);
    for _ in 0..MAX_PASSES {
        let observation = job::Observation {
            now: Timestamp::UNIX_EPOCH,
            config,
            job: &job,
            world: &stage,
            modes,
            ray: view.as_ref(),
        };
        let decision = job::reconcile(&observation, &mut memory);
        let fresh = decision.ray.as_ref().map(unsubmitted);
        let is_settled = !decision.kubernetes.writes_objects() && decision.kubernetes.status.is_none() && fresh == view;
        view = fresh;
        if let Some((request, _)) = decision.ray.and_then(|task| task.submit) {
            stage.rendering.borrow_mut().submission = Some(request);
        }
        for effect in decision.kubernetes.effects {
            stage.perform(effect, &mut job.metadata, config)?;
        }
        job.status = decision.kubernetes.status.unwrap_or(job.status);
        let is_faulty =
            job.status.conditions.get(MODE_HEALTHY).is_some() && !job.status.conditions.is_true(MODE_HEALTHY);
        if job.status.phase == Phase::ValidationFailed || is_faulty {
            return Err(job.status.message);
        } else if is_settled || job.status.phase.is_final() {
            break;
        }
    }
    Ok(stage.rendering.take())
}

pub fn cluster(cluster: &RayCluster, config: &Config) -> Result<Rendering, String> {
    let stage = Stage::default();
    stage.run_cluster(RayCluster { metadata: stored(&cluster.metadata), ..cluster.clone() }, config)?;
    Ok(stage.rendering.take())
}

/// As the API server would complete it. The UID comes from the name, so the output is the same each time.
fn stored(metadata: &Meta) -> Meta {
    let namespace = if metadata.namespace.is_empty() { "default" } else { &metadata.namespace };
    let uid = format!("uid-of-{}", metadata.name);
    Meta { namespace: namespace.to_owned(), uid, resource_version: "1".to_owned(), generation: 1, ..metadata.clone() }
}

fn unsubmitted(task: &job::RayTask) -> RayView {
    let answer = Answer::Given { session: "<session>".to_owned(), job: None };
    let (subject, since) = (task.subject.clone(), Timestamp::UNIX_EPOCH);
    RayView { subject, epoch: task.epoch, answer, since, submit: SubmitOutcome::None, stop_sent: false }
}

#[derive(Default)]
struct Stage {
    rendering: RefCell<Rendering>,
    cluster: RefCell<Option<Arc<RayCluster>>>,
    objects: RefCell<Vec<Arc<Object>>>,
    pods: RefCell<Vec<Arc<Pod>>>,
}

impl Stage {
    /// A selected cluster is not in the manifest, so a plain one takes its place, and is not shown.
    fn stand_in_for(&self, name: &str, namespace: &str, config: &Config) {
        let head =
            json!({"template": {"spec": {"containers": [{"name": "ray", "image": format!("<the image of {name}>")}]}}});
        let metadata = stored(&Meta { name: name.to_owned(), namespace: namespace.to_owned(), ..Meta::default() });
        _ = self.run_cluster(
            RayCluster { metadata, spec: Json::of(&json!({"headGroupSpec": head})), ..Default::default() },
            config,
        );
        self.rendering.take();
    }

    fn run_cluster(&self, mut cluster: RayCluster, config: &Config) -> Result<(), String> {
        let mut spec: RayClusterSpec = cluster.spec.parse("spec").map_err(|error| error.to_string())?;
        let violations = crate::cluster::violations(&cluster, &spec, config);
        if !violations.is_empty() {
            return Err(validate::describe(&violations));
        }
        (spec.suspend, spec.managed_by) = (None, None);
        cluster.spec = Json::of(&spec);
        let (mut memory, new_token) = (crate::cluster::Memory::default(), &|| PLACEHOLDER_TOKEN.to_owned());
        for _ in 0..MAX_PASSES {
            let observation = crate::cluster::Observation {
                now: Timestamp::UNIX_EPOCH,
                config,
                cluster: &cluster,
                world: self,
                new_token,
            };
            let decision = crate::cluster::reconcile(&observation, &mut memory);
            let is_settled = !decision.writes_objects();
            decision.effects.into_iter().try_for_each(|effect| self.perform(effect, &mut cluster.metadata, config))?;
            if is_settled {
                cluster.status = decision.status.unwrap_or(cluster.status);
                break;
            }
        }
        if cluster.status.state != cluster::READY {
            return Err(self.rendering.take().warnings.pop().map(|warning| warning.message).unwrap_or_default());
        }
        self.cluster.replace(Some(Arc::new(cluster)));
        Ok(())
    }

    /// `subject` is the metadata of the resource that the effect was decided for.
    fn perform(&self, effect: Effect, subject: &mut Meta, config: &Config) -> Result<(), String> {
        match effect {
            Effect::Create(draft) => return self.create(draft, config),
            Effect::Patch(Draft { body, .. }) => {
                let patch: Meta = serde_json::from_value(body["metadata"].clone()).unwrap_or_default();
                subject.annotations.edit(|all| all.extend(patch.annotations.to_map()));
                subject.finalizers.extend(patch.finalizers);
            }
            Effect::Event(event) if event.warning => self.rendering.borrow_mut().warnings.push(event),
            _ => {}
        }
        Ok(())
    }

    fn create(&self, Draft { target, mut body }: Draft, config: &Config) -> Result<(), String> {
        self.rendering.borrow_mut().objects.push(body.clone());
        body["metadata"]["uid"] = json!(format!("uid-of-{}", target.name));
        let malformed = |error: serde_json::Error| format!("{target}: {error}");
        if target.kind == Kind::RAY_CLUSTER {
            return self.run_cluster(serde_json::from_value(body).map_err(malformed)?, config);
        } else if target.kind == Kind::POD {
            body["status"] =
                json!({"phase": "Running", "podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "True"}]});
            self.pods.borrow_mut().push(Arc::new(serde_json::from_value(body).map_err(malformed)?));
        } else {
            self.objects
                .borrow_mut()
                .push(Arc::new(Object::parse(target.kind.clone(), &body.to_string()).map_err(malformed)?.abridged()));
        }
        Ok(())
    }
}

impl World for Stage {
    fn cluster(&self, _namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        self.cluster.borrow().clone().filter(|cluster| cluster.metadata.name == name)
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        self.objects
            .borrow()
            .iter()
            .filter(|it| it.kind == *kind && it.metadata.is_controlled_by(owner))
            .cloned()
            .collect()
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        self.pods.borrow().iter().filter(|pod| pod.metadata.is_controlled_by(owner)).cloned().collect()
    }
}
