//! Which config to send to one head's Serve, and when.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use rayprism_api::Json;
use rayprism_api::service::{ApplicationStatus, ProxyOptions, changed_applications, only_applications, spelled_like};
use rayprism_api::text::keep_start;
use rayprism_core::Backoff;
use rayprism_core::service::{ServeState, ServeTask};
use serde_json::Value;
use tokio::time::Instant;

use super::state::{APPLICATIONS_PATH, read_state};
use crate::kube::Unusable;
use crate::ray::client::RayClient;

/// Most applications have started or failed within this time.
const USUAL_START: Duration = Duration::from_secs(20);

/// Sends configs to one head, and remembers what has become of them.
#[derive(Default)]
pub(super) struct Deployer {
    /// The config that Serve is known to have.
    pub accepted: Option<Json>,
    /// The last config that Serve rejected, with the cause.
    pub rejected: Option<(Json, String)>,
    last_acceptance: Option<Instant>,
    config_schedule: Schedule,
    fallback_schedule: Schedule,
}

impl Deployer {
    /// Sends at most one config, if one is needed and due. Returns what Serve says after that.
    pub async fn deploy(&mut self, client: &mut RayClient<'_>, task: &ServeTask) -> Result<ServeState, Unusable> {
        let state = read_state(client).await?;
        if self.accepted.is_none()
            && let Some(config) = &task.config
            && already_has(config, task, &state)
        {
            self.record_acceptance(config);
        }
        let now = client.dashboards.clock.now();
        let Some(config) = self.next_config(task, &state, now) else {
            return Ok(state);
        };
        self.send(client, config, &as_sent(config, task, &state)).await?;
        read_state(client).await
    }

    /// Returns whether Serve has accepted a config so recently that its applications may be about to run, or to fail.
    pub fn has_just_sent(&self) -> bool {
        self.last_acceptance.is_some_and(|time| time.elapsed() < USUAL_START)
    }

    /// Chooses the config to send at this time, if any, and counts that as a try in its schedule.
    ///
    /// The task's own config is needed until Serve has accepted it, even after a rejection, and whenever Serve runs
    /// nothing. The fallback is needed only while Serve runs nothing, and the task's config is absent or rejected.
    fn next_config<'a>(&mut self, task: &'a ServeTask, state: &ServeState, now: Timestamp) -> Option<&'a Json> {
        let runs_nothing = state.applications.is_empty();
        match &task.config {
            Some(config) if runs_nothing || self.accepted.as_ref() != Some(config) => {
                if self.config_schedule.try_start(config, now) {
                    return Some(config);
                }
            }
            _ => self.config_schedule.reset(),
        }

        let has_usable_config = task.config.as_ref().is_some_and(|config| !self.is_rejected(config));
        match &task.fallback {
            Some(fallback) if runs_nothing && !has_usable_config => {
                if self.fallback_schedule.try_start(fallback, now) {
                    return Some(fallback);
                }
            }
            _ => self.fallback_schedule.reset(),
        }
        None
    }

    fn record_acceptance(&mut self, config: &Json) {
        self.accepted = Some(config.clone());
        if self.is_rejected(config) {
            self.rejected = None;
        }
    }

    fn is_rejected(&self, config: &Json) -> bool {
        self.rejected.as_ref().is_some_and(|(rejected, _)| rejected == config)
    }

    /// Sends the config as `body`, and records whether Serve accepted it. Any status but 200 counts as a rejection, and
    /// is not an error. Only a 400 proves that Serve still has the earlier config.
    async fn send(&mut self, client: &mut RayClient<'_>, config: &Json, body: &Json) -> Result<(), Unusable> {
        // Without a clear answer, Serve may have either config.
        let earlier = self.accepted.take();
        let reply = client.call(Method::PUT, APPLICATIONS_PATH, body.text()).await?;
        match reply.status {
            200 => {
                self.record_acceptance(config);
                self.last_acceptance = Some(Instant::now());
            }
            400 => {
                self.accepted = earlier;
                self.rejected = Some((config.clone(), validation_errors(&reply.body)));
            }
            _ => self.rejected = Some((config.clone(), reply.to_error().to_string())),
        }
        Ok(())
    }
}

/// Returns the config as it is sent: with its numbers spelled as Serve has them, so that no replica starts anew for
/// their sake. An application that has failed has no replica to spare, and the spelling may be why it has failed.
fn as_sent(config: &Json, task: &ServeTask, state: &ServeState) -> Json {
    let Some(deployed) = &state.deployed else {
        return config.clone();
    };
    let has_failed = |name: &str| {
        state
            .applications
            .get(name)
            .is_some_and(ApplicationStatus::has_failed_to_deploy)
    };
    let model = only_applications(deployed, |name| !has_failed(name));
    spelled_like(config, &model, task.fallback.as_ref())
}

/// Returns whether Serve is seen to have a config that another process may have sent. To send it again would make every
/// application `DEPLOYING` for a moment.
fn already_has(config: &Json, task: &ServeTask, state: &ServeState) -> bool {
    let (Some(deployed), Value::Object(fields)) = (&state.deployed, config.value()) else {
        return false;
    };
    // Serve would ignore the proxies' options, and does not report any field but these.
    let is_comparable =
        |field: &str| matches!(field, "applications" | "target_capacity") || ProxyOptions::has_field(field);
    fields.keys().all(|field| is_comparable(field))
        && fields.get("target_capacity").and_then(Value::as_f64) == state.target_capacity
        && changed_applications(deployed, &as_sent(config, task, state)).is_empty()
}

/// Puts Serve's validation errors on one line. Serve names each wrong field, and then its fault on a line of its own.
fn validation_errors(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let words: Vec<_> = text.split_whitespace().take(500).collect();
    keep_start(&words.join(" "), 1000)
}

/// Spaces out the tries to send a config, for as long as the same config is needed.
#[derive(Default)]
struct Schedule {
    config: Option<Json>,
    backoff: Backoff,
}

impl Schedule {
    /// Returns whether the config may be sent at this time, and if so counts that as a try.
    fn try_start(&mut self, config: &Json, now: Timestamp) -> bool {
        if self.config.as_ref() != Some(config) {
            self.config = Some(config.clone());
            self.backoff = Backoff::default();
        }
        if now < self.backoff.retry_at {
            return false;
        }
        // Every try lengthens the delay, whatever comes of it. The schedule is reset once the config is no longer
        // needed.
        self.backoff.fail(now);
        true
    }

    fn reset(&mut self) {
        *self = Self::default();
    }
}
