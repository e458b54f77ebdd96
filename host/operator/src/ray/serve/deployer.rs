//! Which config to send to one head's Serve, and when.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use rayprism_api::Json;
use rayprism_api::service::{changed_applications, spelled_like};
use rayprism_api::text::keep_start;
use rayprism_core::Backoff;
use rayprism_core::service::{ServeState, ServeTask};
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
        if self.accepted.is_none() {
            self.accepted = task.config.clone().filter(|config| already_has(&state, config));
        }
        let now = client.dashboards.clock.now();
        let Some(config) = self.next_config(task, &state, now) else {
            return Ok(state);
        };
        self.send(client, config, &state).await?;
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

    fn is_rejected(&self, config: &Json) -> bool {
        self.rejected.as_ref().is_some_and(|(rejected, _)| rejected == config)
    }

    /// Sends the config, and records whether Serve accepted it. Any status but 200 counts as a rejection, and is not an
    /// error. Only a 400 proves that Serve still has the earlier config.
    async fn send(&mut self, client: &mut RayClient<'_>, config: &Json, state: &ServeState) -> Result<(), Unusable> {
        let body = match &state.deployed {
            Some(deployed) => spelled_like(config, deployed),
            None => config.clone(),
        };
        // Without a clear answer, Serve may have either config.
        let earlier = self.accepted.take();
        let reply = client.call(Method::PUT, APPLICATIONS_PATH, body.text()).await?;
        match reply.status {
            200 => {
                self.accepted = Some(config.clone());
                self.last_acceptance = Some(Instant::now());
                if self.is_rejected(config) {
                    self.rejected = None;
                }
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

/// Returns whether Serve has the applications and the capacity of a config that another process may have sent. To send
/// it again would make every application `DEPLOYING` for a moment.
fn already_has(state: &ServeState, config: &Json) -> bool {
    let Some(deployed) = &state.deployed else { return false };
    changed_applications(deployed, config).is_empty()
        && state.target_capacity == config.value()["target_capacity"].as_f64()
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
