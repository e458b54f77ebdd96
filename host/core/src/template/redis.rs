//! The Job that removes a deleted cluster's keys from Redis.

use rayprism_api::{Kind, keys};
use serde_json::json;

use super::blueprint::Blueprint;
use super::env;
use super::node::fixed_resources;
use crate::Draft;
use crate::names::short_label;

const PROGRAM: &str = include_str!("redis_cleanup.py");

impl Blueprint<'_> {
    pub const REDIS_CLEANUP_SECONDS: u32 = 300;

    /// The head's own Pod, which has the image and the credentials, with another command.
    pub fn redis_cleanup_job(&self) -> Draft {
        let mut template = self.pod_template(&self.head_node());
        let metadata = template.metadata.get_or_insert_default();
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(keys::NODE_TYPE.to_owned(), "redis-cleanup".to_owned());
        let labels = labels.clone();

        let pod = template.spec.get_or_insert_default();
        pod.restart_policy = Some("Never".to_owned());
        pod.containers.truncate(1);
        for container in &mut pod.containers {
            container.command = Some(self.config.shell());
            container.args = Some(vec![r#"python -c "$RAYPRISM_PROGRAM""#.to_owned()]);
            (container.liveness_probe, container.readiness_probe, container.startup_probe) = (None, None, None);
            container.resources = Some(fixed_resources("200m", "256Mi"));
            container.env.get_or_insert_default().extend([
                env::value("RAY_redis_db_connect_retries", "120"),
                env::value("RAY_redis_db_connect_wait_milliseconds", "500"),
                env::value("RAYPRISM_PROGRAM", PROGRAM),
            ]);
        }
        let body = json!({
            "metadata": {"labels": labels},
            "spec": {"backoffLimit": 0, "activeDeadlineSeconds": Self::REDIS_CLEANUP_SECONDS, "template": template},
        });
        self.child(&Kind::JOB, &short_label(&format!("{}-redis-cleanup", self.name())), body)
    }
}
