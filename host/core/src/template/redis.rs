//! The Job that removes a deleted cluster's keys from Redis.

use k8s_openapi::api::core::v1::Container;
use rayprism_api::{Kind, keys};
use serde_json::json;

use super::blueprint::Blueprint;
use super::env;
use super::node::fixed_resources;
use crate::decision::Draft;
use crate::names::short_label;

const PROGRAM: &str = include_str!("redis_cleanup.py");

impl Blueprint<'_> {
    /// How long the clean-up Job may run.
    pub const REDIS_CLEANUP_SECONDS: u32 = 300;

    /// Builds the Job. Its Pod is the head's, which has the image and the credentials, with another command.
    pub fn redis_cleanup_job(&self) -> Draft {
        let mut template = self.pod_template(&self.head_node());
        let labels = template.metadata.get_or_insert_default().labels.get_or_insert_default();
        labels.insert(keys::NODE_TYPE.to_owned(), "redis-cleanup".to_owned());
        let labels = labels.clone();

        let pod = template.spec.get_or_insert_default();
        pod.restart_policy = Some("Never".to_owned());
        pod.containers.truncate(1);
        // A deletion in the foreground removes the token's Secret first, and Redis needs no token.
        let init_containers = pod.init_containers.iter_mut().flatten();
        for container in pod.containers.iter_mut().chain(init_containers) {
            self.remove_generated_token(container);
        }
        if let Some(ray) = pod.containers.first_mut() {
            self.run_cleanup_in(ray);
        }

        let name = short_label(&format!("{}-redis-cleanup", self.name()));
        let body = json!({
            "metadata": {"labels": labels},
            "spec": {"backoffLimit": 0, "activeDeadlineSeconds": Self::REDIS_CLEANUP_SECONDS, "template": template},
        });
        self.child(&Kind::JOB, &name, body)
    }

    /// Has the container run the clean-up program in place of Ray.
    fn run_cleanup_in(&self, container: &mut Container) {
        container.command = Some(self.config.shell());
        container.args = Some(vec![r#"python -c "$RAYPRISM_PROGRAM""#.to_owned()]);
        container.liveness_probe = None;
        container.readiness_probe = None;
        container.startup_probe = None;
        container.resources = Some(fixed_resources("200m", "256Mi"));
        container.env.get_or_insert_default().extend([
            env::value("RAY_redis_db_connect_retries", "120"),
            env::value("RAY_redis_db_connect_wait_milliseconds", "500"),
            env::value("RAYPRISM_PROGRAM", PROGRAM),
        ]);
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::{Meta, RayClusterSpec};

    use super::*;
    use crate::Config;
    use crate::auth::{AuthChoice, with_choice};
    use crate::testing::template;

    #[test]
    fn the_clean_up_needs_no_secret_that_goes_with_its_cluster() {
        let cluster = Meta {
            name: "mine".to_owned(),
            ..Meta::default()
        };
        let metadata = with_choice(&cluster, Some(AuthChoice::Token));
        for sources in [json!(null), json!([{"secretRef": {"name": "redis"}}])] {
            let mut head = template();
            head["spec"]["containers"][0]["envFrom"] = sources.clone();
            let spec: RayClusterSpec = serde_json::from_value(json!({"headGroupSpec": {"template": head}})).unwrap();
            let blueprint = Blueprint {
                config: &Config::default(),
                metadata: &metadata,
                spec: &spec,
            };
            let reads_token = |pod: &serde_json::Value| {
                crate::pool::inputs_named_in(pod, "").contains(&Kind::SECRET.named("", "mine"))
            };
            assert!(reads_token(&blueprint.head_pod().body));
            let job = blueprint.redis_cleanup_job().body;
            assert!(!reads_token(&job));
            assert_eq!(
                job["spec"]["template"]["spec"]["containers"][0]["envFrom"][0],
                sources[0]
            );
        }
    }
}
