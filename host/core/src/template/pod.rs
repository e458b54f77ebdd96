//! A Ray node's Pod: the user's template, and what Ray needs added to it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Container, ContainerPort, EmptyDirVolumeSource, PodSpec, PodTemplateSpec, Volume};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::{Kind, keys};
use serde_json::{Value, json};

use super::blueprint::Blueprint;
use super::env;
use super::node::{Node, command_words, fixed_resources, mount_at};
use super::ports::{METRICS_PORT, named_port};
use super::start::{self, Launch};
use crate::decision::Draft;
use crate::names::{self, short_label};

/// The script by which a worker waits for its head.
///
/// A TCP connect costs a millisecond, where `ray health-check` costs a CPU second, so it can be tried often at first.
/// The pause grows to 5 s, and the dot after the name spares DNS a query for each search domain.
const WAIT_FOR_GCS: &str = r#"echo "Waiting for the head at $FQ_RAY_IP:$RAYPRISM_GCS_PORT"
until timeout 2 bash -c ': <"/dev/tcp/$FQ_RAY_IP./$RAYPRISM_GCS_PORT"' 2>/dev/null; do
  let "pause = SECONDS < 50 ? SECONDS / 10 : 5"; sleep "$pause.25"
done"#;

impl Blueprint<'_> {
    pub fn head_pod(&self) -> Draft {
        let prefix = names::pod_prefix(self.name(), "head");
        let name = if self.config.deterministic_head_name {
            prefix.trim_end_matches('-').to_owned()
        } else {
            format!("{prefix}{}", self.name_suffix(keys::HEAD_GROUP, ""))
        };
        self.child(&Kind::POD, &name, self.pod_body(&self.head_node(), &prefix))
    }

    /// Builds `hosts` Pods for the replica with each of these indices. `taken` has the names of the cluster's present
    /// Pods and replicas.
    pub fn worker_pods(
        &self,
        group: &WorkerGroupSpec,
        indices: impl Iterator<Item = u32>,
        hosts: usize,
        taken: BTreeSet<String>,
    ) -> impl Iterator<Item = Draft> {
        let prefix = names::pod_prefix(&format!("{}-{}", self.name(), group.group_name), "worker");
        let mut builder = ReplicaBuilder {
            blueprint: *self,
            group: group.group_name.clone(),
            body: self.pod_body(&group.into(), &prefix),
            prefix,
            hosts,
            taken,
        };
        indices.flat_map(move |index| builder.pods(index))
    }

    /// Returns the end of a Pod's name. `place` tells the Pods of one group apart.
    ///
    /// It is the same until the cluster is next written to, which happens once its Pods have changed. So a reconcile
    /// that is repeated, after a crash too, names its Pods as before, and a replacement gets a new name.
    fn name_suffix(&self, group: &str, place: &str) -> String {
        names::suffix(&[&self.metadata.uid, &self.metadata.resource_version, group, place])
    }

    /// Returns the node's Pod without a name, as a member of its gang if there is a batch scheduler.
    fn pod_body(&self, node: &Node, name_prefix: &str) -> Value {
        let mut body = json!(self.pod_template(node));
        // The Pod gets a name too, so nothing is generated. `FailedWrites` counts a group's failures under this prefix.
        body["metadata"]["generateName"] = json!(name_prefix);
        if let Some(scheduler) = self.config.batch_scheduler {
            self.gang().add_member(scheduler, &mut body, node.group);
        }
        body
    }

    /// Returns the node's template with all that the operator adds to it.
    pub fn pod_template(&self, node: &Node) -> PodTemplateSpec {
        let mut template = node.template.clone();
        let annotations = self.pod_annotations(node);
        let metadata = template.metadata.get_or_insert_default();
        metadata.name = None;
        metadata.namespace = None;
        metadata.labels = Some(self.pod_labels(node));
        metadata.annotations = (!annotations.is_empty()).then_some(annotations);

        let pod = template.spec.get_or_insert_default();
        if !pod.containers.is_empty() {
            // Ray's container is taken out, so that it and the Pod can be edited together.
            let mut ray = pod.containers.remove(0);
            self.add_init_containers(node, pod, &ray);
            self.add_autoscaler(node, pod, &mut ray);
            self.set_up_ray(node, pod, &mut ray);
            pod.containers.insert(0, ray);
        }
        if node.is_head {
            pod.containers.extend_from_slice(&self.config.head_sidecars);
        } else {
            pod.containers.extend_from_slice(&self.config.worker_sidecars);
        }
        template
    }

    /// Has a worker wait for its head, and tells every init container where the head is.
    fn add_init_containers(&self, node: &Node, pod: &mut PodSpec, ray: &Container) {
        if !node.is_head && self.config.inject_init_container {
            self.add_wait_for_head(pod, ray);
        }
        for container in pod.init_containers.iter_mut().flatten() {
            container.env.get_or_insert_default().extend(self.head_address_env());
        }
    }

    /// Adds the init container that waits until the head's GCS port is open. It has the image, variables and mounts of
    /// Ray's container.
    fn add_wait_for_head(&self, pod: &mut PodSpec, ray: &Container) {
        let mut waiter = Container {
            name: "wait-gcs-ready".to_owned(),
            image: ray.image.clone(),
            image_pull_policy: ray.image_pull_policy.clone(),
            security_context: ray.security_context.clone(),
            env: ray.env.clone(),
            volume_mounts: ray.volume_mounts.clone(),
            command: Some(self.config.shell()),
            args: Some(vec![WAIT_FOR_GCS.to_owned()]),
            resources: Some(fixed_resources("200m", "256Mi")),
            ..Container::default()
        };
        self.add_auth(pod, &mut waiter);
        let port = env::value("RAYPRISM_GCS_PORT", self.gcs_port());
        waiter.env.get_or_insert_default().push(port);
        pod.init_containers.get_or_insert_default().push(waiter);
    }

    /// Gives Ray's container its command, its variables, its probes, its shared memory and its port for metrics.
    fn set_up_ray(&self, node: &Node, pod: &mut PodSpec, ray: &mut Container) {
        let params = self.start_params(node, ray);
        let launch = self.launch(node, ray);
        let ray_start = start::command(node, &params, launch);
        if launch == Launch::OurScript {
            ray.args = Some(vec![start_script(ray, &ray_start)]);
            ray.command = Some(self.config.shell());
        }
        self.add_fault_tolerance_env(node, ray);
        self.add_auth(pod, ray);
        self.add_ray_env(node, ray, &ray_start);
        if self.config.inject_probes {
            self.add_probes(node, ray, &params);
        }
        if !params.contains_key("plasma-directory") {
            add_shared_memory(pod, ray);
        }
        add_metrics_port(ray);
    }
}

/// Builds the replicas of one worker group, and gives each Pod a name that no other has.
struct ReplicaBuilder<'a> {
    blueprint: Blueprint<'a>,
    group: String,
    /// What the group's Pods have in common.
    body: Value,
    /// How their names begin.
    prefix: String,
    /// The number of Pods in each replica. It is 1 if the gate `multi_host_indexing` is off.
    hosts: usize,
    /// The names that are in use.
    taken: BTreeSet<String>,
}

impl ReplicaBuilder<'_> {
    /// Builds the Pods of the replica with that index.
    fn pods(&mut self, index: u32) -> Vec<Draft> {
        let mut body = self.body.clone();
        if self.blueprint.config.gates.multi_host_indexing {
            body["metadata"]["labels"][keys::REPLICA_INDEX] = json!(index.to_string());
        }
        let is_multi_host = self.hosts > 1;
        if is_multi_host {
            let replica_name = self.free_name(&format!("{}-", self.group), &index.to_string());
            self.taken.insert(replica_name.clone());
            body["metadata"]["labels"][keys::REPLICA_NAME] = json!(replica_name);
        }

        let mut pods = Vec::new();
        for (host, mut body) in std::iter::repeat_n(body, self.hosts).enumerate() {
            if is_multi_host {
                body["metadata"]["labels"][keys::HOST_INDEX] = json!(host.to_string());
            }
            let name = self.free_name(&self.prefix, &format!("{index}.{host}"));
            pods.push(self.blueprint.child(&Kind::POD, &name, body));
            self.taken.insert(name);
        }
        pods
    }

    /// Returns `prefix` with the first suffix for `place` that gives a name not in `taken`. The caller adds it there. A
    /// group of 2,000 Pods has a one-in-eight chance of a collision.
    fn free_name(&self, prefix: &str, place: &str) -> String {
        let mut tries = 0u32;
        loop {
            let suffix = self.blueprint.name_suffix(&self.group, &format!("{place}.{tries}"));
            let name = short_label(&format!("{prefix}{suffix}"));
            if !self.taken.contains(&name) {
                return name;
            }
            tries += 1;
        }
    }
}

/// Returns the script that runs the container's own command, if it has one, raises the limit on open files, and then
/// runs `ray_start`. Ray starts even if the container's own command fails.
fn start_script(ray: &Container, ray_start: &str) -> String {
    let mut script: String = command_words(ray).map(|word| format!(" {word} ")).collect();
    if !script.is_empty() {
        script.push_str(" && ");
    }
    script.push_str("ulimit -n ${RAY_START_ULIMIT_OPEN_FILES:-65536}; ");
    script.push_str(ray_start);
    script
}

/// Mounts memory at `/dev/shm`, where Ray keeps its object store.
fn add_shared_memory(pod: &mut PodSpec, ray: &mut Container) {
    let in_memory = EmptyDirVolumeSource {
        medium: Some("Memory".to_owned()),
        size_limit: memory_of(ray).cloned(),
    };
    let volume = Volume {
        name: "shared-mem".to_owned(),
        empty_dir: Some(in_memory),
        ..Volume::default()
    };
    mount_at(pod, ray, "/dev/shm", volume);
}

/// Returns the container's limit on memory, or else its request.
fn memory_of(container: &Container) -> Option<&Quantity> {
    let resources = container.resources.as_ref()?;
    let mut limits_then_requests = resources.limits.iter().chain(&resources.requests);
    limits_then_requests.find_map(|amounts| amounts.get("memory"))
}

fn add_metrics_port(ray: &mut Container) {
    if named_port(ray, "metrics").is_some() {
        return;
    }
    ray.ports.get_or_insert_default().push(ContainerPort {
        name: Some("metrics".to_owned()),
        container_port: METRICS_PORT.into(),
        ..Default::default()
    });
}
