//! A Ray node's Pod: the user's template, and what Ray needs added to it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{
    Container, ContainerPort, EmptyDirVolumeSource, PodSpec, PodTemplateSpec, ProjectedVolumeSource,
    ServiceAccountTokenProjection, Volume, VolumeMount, VolumeProjection,
};
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::{Kind, StringMap, keys};
use serde_json::{Value, json};

use super::blueprint::Blueprint;
use super::head_hash::HeadHash;
use super::node::{Node, add_mount, fixed_resources, mount};
use super::{env, start};
use crate::Draft;
use crate::names::{self, short_label, string_map};

/// A TCP connect costs a millisecond, where `ray health-check` costs a CPU second, so it can be tried often at first.
/// The pause grows to 5 s, and the dot after the name spares DNS a query for each search domain.
const WAIT_FOR_GCS: &str = r#"echo "Waiting for the head at $FQ_RAY_IP:$RAYPRISM_GCS_PORT"
until timeout 2 bash -c ': <"/dev/tcp/$FQ_RAY_IP./$RAYPRISM_GCS_PORT"' 2>/dev/null; do
  let "pause = SECONDS < 50 ? SECONDS / 10 : 5"; sleep "$pause.25"
done"#;

impl Blueprint<'_> {
    pub fn head_node(&self) -> Node<'_> {
        let head = &self.spec.head_group_spec;
        let (params, resources, labels) = (&head.ray_start_params, &head.resources, &head.labels);
        Node {
            is_head: true,
            group: keys::HEAD_GROUP,
            template: &head.template,
            params,
            resources,
            labels,
        }
    }

    pub fn head_pod(&self) -> Draft {
        let prefix = names::pod_prefix(self.name(), "head");
        let name = match self.config.deterministic_head_name {
            true => prefix.trim_end_matches('-').to_owned(),
            false => format!("{prefix}{}", self.suffix(keys::HEAD_GROUP, "")),
        };
        self.child(&Kind::POD, &name, self.pod_body(&self.head_node(), &prefix))
    }

    /// The Pods of the replicas with these indices. `taken` has the names of the cluster's Pods and replicas.
    pub fn worker_pods(
        &self,
        group: &WorkerGroupSpec,
        indices: impl Iterator<Item = u32>,
        hosts: usize,
        mut taken: BTreeSet<String>,
    ) -> impl Iterator<Item = Draft> {
        let prefix = names::pod_prefix(&format!("{}-{}", self.name(), group.group_name), "worker");
        let body = self.pod_body(&group.into(), &prefix);
        // Among 2,000 suffixes, two are the same one time in eight.
        let mut free_name = move |prefix: &str, place: String| {
            let candidate = |tries| {
                short_label(&format!(
                    "{prefix}{}",
                    self.suffix(&group.group_name, &format!("{place}.{tries}"))
                ))
            };
            (0u32..)
                .map(candidate)
                .find(|name| taken.insert(name.clone()))
                .unwrap_or_default()
        };
        indices.flat_map(move |index| {
            let replica = (hosts > 1).then(|| free_name(&format!("{}-", group.group_name), index.to_string()));
            let pod = |host: usize| {
                let mut body = body.clone();
                let labels = &mut body["metadata"]["labels"];
                if self.config.gates.multi_host_indexing {
                    labels[keys::REPLICA_INDEX] = json!(index.to_string());
                }
                if let Some(replica) = &replica {
                    labels[keys::REPLICA_NAME] = json!(replica);
                    labels[keys::HOST_INDEX] = json!(host.to_string());
                }
                self.child(&Kind::POD, &free_name(&prefix, format!("{index}.{host}")), body)
            };
            Vec::from_iter((0..hosts).map(pod))
        })
    }

    /// The same until the cluster is next written to, which it is once its Pods have changed. So a reconcile that is
    /// repeated, after a crash too, names its Pods as before, and a replacement gets a new name.
    fn suffix(&self, group: &str, place: &str) -> String {
        names::suffix(&[&self.metadata.uid, &self.metadata.resource_version, group, place])
    }

    fn pod_body(&self, node: &Node, prefix: &str) -> Value {
        let mut body = json!(self.pod_template(node));
        body["metadata"]["generateName"] = json!(prefix);
        if let Some(scheduler) = self.config.batch_scheduler {
            self.gang().enrol(scheduler, &mut body, node.group);
        }
        body
    }

    pub fn pod_template(&self, node: &Node) -> PodTemplateSpec {
        let mut template = node.template.clone();
        let metadata = template.metadata.get_or_insert_default();
        (metadata.name, metadata.namespace) = (None, None);
        metadata.labels = Some(self.pod_labels(node));
        metadata.annotations = Some(self.pod_annotations(node)).filter(|annotations| !annotations.is_empty());

        let pod = template.spec.get_or_insert_default();
        if !pod.containers.is_empty() {
            let mut ray = pod.containers.remove(0);
            self.add_init_containers(node, pod, &ray);
            self.add_autoscaler(node, pod, &mut ray);
            self.set_up_ray(node, pod, &mut ray);
            pod.containers.insert(0, ray);
        }
        let sidecars = if node.is_head {
            &self.config.head_sidecars
        } else {
            &self.config.worker_sidecars
        };
        pod.containers.extend(sidecars.iter().cloned());
        template
    }

    pub fn pod_labels(&self, node: &Node) -> StringMap {
        let role = if node.is_head { "head" } else { "worker" };
        let identifier = short_label(&format!("{}-{role}", self.name()));
        let mut labels = self.config.default_pod_labels.clone();
        labels.extend(self.labels());
        labels.extend(string_map([
            ("ray.io/is-ray-node", "yes"),
            (keys::IDENTIFIER, &identifier),
        ]));
        labels.extend(
            node.template
                .metadata
                .iter()
                .flat_map(|metadata| metadata.labels.clone())
                .flatten(),
        );
        labels.extend(node.labels.clone());
        labels.extend(string_map([
            (keys::CLUSTER, self.name()),
            (keys::NODE_TYPE, role),
            (keys::GROUP, node.group),
        ]));
        labels.remove(keys::POOL);
        labels.extend(self.pool().map(|pool| (keys::POOL.to_owned(), pool.to_owned())));
        if self.origin() == "RayService" {
            labels.insert(keys::SERVE.to_owned(), self.has_serving_proxy(node).to_string());
        }
        labels
    }

    /// Whether this is a RayService's worker that takes requests once it is ready.
    pub(super) fn has_serving_proxy(&self, node: &Node) -> bool {
        self.origin() == "RayService" && !node.is_head && !self.metadata.flag(keys::NO_WORKER_PROXIES)
    }

    pub fn pod_annotations(&self, node: &Node) -> StringMap {
        let mut annotations = self.config.default_pod_annotations.clone();
        annotations.extend(
            node.template
                .metadata
                .iter()
                .flat_map(|metadata| metadata.annotations.clone())
                .flatten(),
        );
        let mut set = |key: &str, value: String| annotations.insert(key.to_owned(), value);
        if let Some(choice) = self.metadata.annotation(keys::AUTH) {
            set(keys::AUTH, choice.to_owned());
        }
        if self.metadata.flag(keys::OVERWRITE_COMMAND) {
            set(keys::OVERWRITE_COMMAND, true.to_string());
        }
        if node.is_head {
            let fault_tolerant = self.spec.is_fault_tolerant(self.metadata);
            set(keys::FT_ENABLED, fault_tolerant.to_string());
            fault_tolerant.then(|| set(keys::STORAGE_NAMESPACE, self.storage_namespace()));
            annotations.extend(HeadHash::annotations(self.spec));
        }
        annotations
    }

    fn add_init_containers(&self, node: &Node, pod: &mut PodSpec, ray: &Container) {
        if !node.is_head && self.config.inject_init_container {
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
            waiter
                .env
                .get_or_insert_default()
                .push(env::value("RAYPRISM_GCS_PORT", self.gcs_port()));
            pod.init_containers.get_or_insert_default().push(waiter);
        }
        for container in pod.init_containers.iter_mut().flatten() {
            container.env.get_or_insert_default().extend(self.head_address_env());
        }
    }

    fn set_up_ray(&self, node: &Node, pod: &mut PodSpec, ray: &mut Container) {
        let (params, launch) = (self.start_params(node, ray), self.launch(node, ray));
        let start = start::command(node.is_head, &params, launch);
        if launch == start::Launch::Ours {
            let own: String = ray
                .command
                .iter()
                .chain(&ray.args)
                .flatten()
                .map(|word| format!(" {word} "))
                .collect();
            let first = if own.is_empty() { own } else { format!("{own} && ") };
            ray.command = Some(self.config.shell());
            ray.args = Some(vec![format!(
                "{first}ulimit -n ${{RAY_START_ULIMIT_OPEN_FILES:-65536}}; {start}"
            )]);
        }
        self.add_fault_tolerance_env(node, ray);
        self.add_auth(pod, ray);
        self.add_ray_env(node, ray, &start);
        if self.config.inject_probes {
            self.add_probes(node, ray, &params);
        }
        if !params.contains_key("plasma-directory") {
            let amounts = ray.resources.iter().flat_map(|it| [&it.limits, &it.requests]);
            let size_limit = amounts.flatten().find_map(|it| it.get("memory")).cloned();
            let empty_dir = Some(EmptyDirVolumeSource {
                medium: Some("Memory".to_owned()),
                size_limit,
            });
            mount(
                pod,
                ray,
                "/dev/shm",
                Volume {
                    name: "shared-mem".to_owned(),
                    empty_dir,
                    ..Volume::default()
                },
            );
        }
        let ports = ray.ports.get_or_insert_default();
        if !ports.iter().any(|port| port.name.as_deref() == Some("metrics")) {
            ports.push(ContainerPort {
                name: Some("metrics".to_owned()),
                container_port: 8080,
                ..Default::default()
            });
        }
    }

    pub(super) fn add_auth(&self, pod: &mut PodSpec, container: &mut Container) {
        self.auth_env()
            .into_iter()
            .for_each(|variable| env::add_if_absent(container, variable));
        if let Some(source) = self.auth_env_source() {
            container.env_from.get_or_insert_default().insert(0, source);
        }
        if let Some((volume, mount)) = self.k8s_token_volume() {
            add_mount(pod, container, mount, volume);
        }
    }

    /// Where Ray looks for the Pod's own token, if the cluster takes those.
    pub fn k8s_token_volume(&self) -> Option<(Volume, VolumeMount)> {
        self.uses_k8s_tokens().then(|| {
            let name = "ray-token".to_owned();
            let token = ServiceAccountTokenProjection {
                path: "token".to_owned(),
                ..Default::default()
            };
            let sources = vec![VolumeProjection {
                service_account_token: Some(token),
                ..Default::default()
            }];
            let projected = Some(ProjectedVolumeSource {
                sources: Some(sources),
                default_mode: None,
            });
            let mount_path = "/var/run/secrets/ray.io/serviceaccount".to_owned();
            let mount = VolumeMount {
                name: name.clone(),
                mount_path,
                read_only: Some(true),
                ..Default::default()
            };
            (
                Volume {
                    name,
                    projected,
                    ..Volume::default()
                },
                mount,
            )
        })
    }
}
