//! Sending the promotion probe to one head's proxy.

use std::time::Duration;

use http::Method;
use rayprism_api::Json;
use rayprism_api::service::{ProbeMethod, PromotionProbe};
use rayprism_core::Dashboard;
use rayprism_core::service::ServeTask;
use tokio::time::timeout;

use crate::kube::Unusable;
use crate::ray::transport::{Request, Transport};

/// A model's first answer can be slow.
const DEADLINE: Duration = Duration::from_secs(60);
/// A probe that fails is tried again, so with one request, a version that fails most of them would soon pass.
const REQUESTS_IN_A_ROW: usize = 3;

/// Remembers what has come of the probe, for as long as that says something about what runs.
#[derive(Default)]
pub(super) struct Prober {
    /// The config that ran when the probe was sent.
    config: Option<Json>,
    pub probed: Option<(PromotionProbe, Result<(), String>)>,
}

impl Prober {
    /// Forgets the result, unless the applications run, and the task has the same config and probe as then.
    pub fn forget_if_outdated(&mut self, task: &ServeTask, is_running: bool) {
        let sent = self.probed.as_ref().map(|(probe, _)| probe);
        if !is_running || self.config != task.config || sent != task.probe.as_ref() {
            self.probed = None;
        }
    }

    /// Sends the task's probe, unless it has none or that has passed. Returns whether the result is another than
    /// before.
    pub async fn probe(&mut self, transport: &dyn Transport, task: &ServeTask) -> bool {
        let Some(probe) = &task.probe else { return false };
        if matches!(self.probed, Some((_, Ok(())))) {
            return false;
        }
        let result = send_in_a_row(transport, &task.proxy, probe).await;
        let probed = Some((probe.clone(), result));
        let is_news = self.probed != probed;
        self.config.clone_from(&task.config);
        self.probed = probed;
        is_news
    }
}

/// An error leaves the answer's body out. That is for the service's clients, and may differ each time.
async fn send_in_a_row(transport: &dyn Transport, proxy: &Dashboard, probe: &PromotionProbe) -> Result<(), String> {
    let method = match probe.method {
        ProbeMethod::Get => Method::GET,
        ProbeMethod::Head => Method::HEAD,
        ProbeMethod::Post => Method::POST,
        ProbeMethod::Put => Method::PUT,
    };
    for _ in 0..REQUESTS_IN_A_ROW {
        let request = Request {
            method: method.clone(),
            body: &probe.body,
            ..Request::get(&probe.path)
        };
        // Only the status is read, since the body may be a stream without an end.
        let error = match timeout(DEADLINE, transport.stream(proxy, request)).await {
            Ok(Ok((200..=299, _))) => continue,
            Ok(Ok((status, _))) => format!("is answered with HTTP {status}"),
            Ok(Err(Unusable(cause))) => format!("gets no answer: {cause}"),
            Err(_elapsed) => format!("gets no answer within {} s", DEADLINE.as_secs()),
        };
        return Err(format!("{method} {} {error}", probe.path));
    }
    Ok(())
}
