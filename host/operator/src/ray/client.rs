//! The calls that the operator makes to a dashboard, and what Ray's answers to them mean.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use rayprism_api::guest::SubmitOutcome;
use rayprism_api::text::keep_start;
use rayprism_api::{Json, keys};
use rayprism_core::Dashboard;
use rayprism_core::job::{Subject, UNNAMED_SESSION};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::time::timeout;

use super::job_record::JobInRay;
use super::reply::Reply;
use super::token::{missing_token, read_token};
use super::transport::{Proxied, Request, Transport};
use crate::clock::Clock;
use crate::kube::{Api, Client, Unusable, segment};
use crate::metrics::Metrics;

const DEADLINE: Duration = Duration::from_secs(5);
/// A new head holds the first submission for up to 10 s.
const DEADLINE_WITH_BODY: Duration = Duration::from_secs(20);
const MAX_SESSION_BYTES: usize = 128;

/// What it takes to reach any dashboard.
pub struct Dashboards {
    pub(crate) transport: Arc<dyn Transport>,
    /// The Secrets that hold tokens are read through this.
    pub(crate) api: Arc<dyn Api>,
    pub(crate) clock: Clock,
    pub(crate) metrics: Arc<Metrics>,
}

impl Dashboards {
    /// Reaches dashboards through the API server's proxy, as a command that runs outside the cluster must.
    pub fn through_api_server(client: Client) -> Self {
        Self {
            transport: Arc::new(Proxied::new(client.clone())),
            api: Arc::new(client),
            clock: Clock::System,
            metrics: Arc::default(),
        }
    }
}

/// A version of Ray, without its patch number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RayVersion {
    pub major: u32,
    pub minor: u32,
}

impl RayVersion {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('.');
        let major = parts.next()?.parse().ok()?;
        let minor = parts.next()?.parse().ok()?;
        Some(Self { major, minor })
    }
}

/// The reply of `/api/version`.
#[derive(Deserialize)]
struct VersionInfo {
    session_name: Option<String>,
    ray_version: Option<String>,
}

/// A client of one dashboard.
pub(super) struct RayClient<'a> {
    pub dashboards: &'a Dashboards,
    pub dashboard: Dashboard,
    /// The token is read only once Ray asks for it, since a cluster without auth rejects a request that has one.
    pub token: Option<String>,
    /// How long a request without a body may take.
    deadline: Duration,
}

impl<'a> RayClient<'a> {
    pub fn new(dashboards: &'a Dashboards, dashboard: Dashboard) -> Self {
        Self {
            dashboards,
            dashboard,
            token: None,
            deadline: DEADLINE,
        }
    }

    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Returns the name of Ray's session, which changes when the head restarts.
    pub async fn session(&mut self) -> Result<String, Unusable> {
        let info: VersionInfo = self.get("/api/version").await?.parse()?;
        match info.session_name {
            Some(name) if !name.is_empty() => Ok(keep_start(&name, MAX_SESSION_BYTES)),
            _ => Ok(UNNAMED_SESSION.to_owned()),
        }
    }

    pub async fn version(&mut self) -> Result<RayVersion, Unusable> {
        let info: VersionInfo = self.get("/api/version").await?.parse()?;
        let version = info.ray_version.as_deref().and_then(RayVersion::parse);
        version.ok_or_else(|| "it does not say which version it is".into())
    }

    /// Returns `None` if Ray says that it has no job of that id.
    pub async fn job(&mut self, id: &str) -> Result<Option<JobInRay>, Unusable> {
        let path = format!("/api/jobs/{}", segment(id));
        let reply = self.get(&path).await?;
        // Any other 404 is from a wrong route, and says nothing about the job.
        if reply.status == 404 && String::from_utf8_lossy(&reply.body).contains("does not exist") {
            return Ok(None);
        }
        Ok(Some(reply.parse()?))
    }

    /// Fails if Ray has no job of that id.
    pub async fn known_job(&mut self, id: &str) -> Result<JobInRay, Unusable> {
        self.job(id).await?.ok_or_else(|| "Ray does not have the job".into())
    }

    /// Returns every job and driver that Ray knows.
    pub async fn jobs(&mut self) -> Result<Vec<JobInRay>, Unusable> {
        self.get("/api/jobs/").await?.parse()
    }

    /// Posts a guest's request, under the attempt's id and marked with the RayJob's UID.
    ///
    /// After an error Ray may or may not have the job. Posting again is safe, since Ray rejects a duplicate id.
    pub async fn submit(&mut self, subject: &Subject, request: &Json) -> Result<SubmitOutcome, Unusable> {
        let mut job = request.value();
        job["submission_id"] = subject.job_id.as_str().into();
        // If the guest has put anything else there, Ray will reject the job.
        if job["metadata"].is_object() || job["metadata"].is_null() {
            job["metadata"][keys::RAYJOB_UID] = subject.owner.as_str().into();
        }
        self.post_job(&job).await
    }

    pub async fn post_job(&mut self, job: &Value) -> Result<SubmitOutcome, Unusable> {
        let reply = self.call(Method::POST, "/api/jobs/", &job.to_string()).await?;
        submit_outcome(&reply)
    }

    pub async fn stop(&mut self, id: &str) -> Result<(), Unusable> {
        let path = format!("/api/jobs/{}/stop", segment(id));
        let reply = self.call(Method::POST, &path, "").await?;
        reply.parse::<IgnoredAny>()?;
        Ok(())
    }

    pub async fn get(&mut self, path: &str) -> Result<Reply, Unusable> {
        self.call(Method::GET, path, "").await
    }

    /// Sends a request. After a 401 or a 403, reads the cluster's token and tries once more, if that token is new.
    ///
    /// The caller must check the reply's status.
    pub async fn call(&mut self, method: Method, path: &str, body: &str) -> Result<Reply, Unusable> {
        let reply = self.send(method.clone(), path, body).await?;
        if !matches!(reply.status, 401 | 403) {
            return Ok(reply);
        }
        // A large reply holds a part of the `ReplyBudget` until it is dropped, and the next one could wait for that.
        drop(reply);

        let token = read_token(&*self.dashboards.api, &self.dashboard).await?;
        if token == self.token {
            return Err(match token {
                Some(_) => "it refuses the cluster's token".into(),
                None => missing_token(&self.dashboard.tokens),
            });
        }
        self.token = token;
        self.send(method, path, body).await
    }

    async fn send(&self, method: Method, path: &str, body: &str) -> Result<Reply, Unusable> {
        let deadline = if body.is_empty() {
            self.deadline
        } else {
            DEADLINE_WITH_BODY
        };
        let request = Request {
            method,
            path,
            token: self.token.as_deref(),
            body,
            from_byte: None,
        };
        match timeout(deadline, self.dashboards.transport.send(&self.dashboard, request)).await {
            Ok(reply) => reply,
            Err(_elapsed) => Err(format!("no answer within {} s", deadline.as_secs()).into()),
        }
    }
}

/// Reads Ray's reply to a submission. An error means that the same request may yet succeed.
fn submit_outcome(reply: &Reply) -> Result<SubmitOutcome, Unusable> {
    let cause = reply.cause();
    // Ray answers some bad requests with a 500 and a traceback.
    let is_bad_request = cause.starts_with("ValueError") || cause.starts_with("TypeError");
    match reply.status {
        200 => Ok(SubmitOutcome::Accepted),
        400 | 500 if cause.contains("already exists") => Ok(SubmitOutcome::Accepted),
        400 | 413 => Ok(SubmitOutcome::Rejected(cause)),
        500 if is_bad_request => Ok(SubmitOutcome::Rejected(cause)),
        _ => Err(reply.to_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_from_rays_job_agent_is_read_past_the_heads_full_stop() {
        let through_the_head = |last: &str| {
            let agent = format!("Traceback (most recent call last):\n  File \"job_agent.py\", line 45\n{last}\n");
            let body = format!(
                "Traceback:\n  File \"job_head.py\"\nRuntimeError: Request failed with status code 500: {agent}.\n"
            );
            submit_outcome(&Reply {
                status: 500,
                body: body.into(),
            })
        };
        assert_eq!(
            through_the_head("ValueError: Job with submission_id x already exists."),
            Ok(SubmitOutcome::Accepted)
        );
        let rejected = SubmitOutcome::Rejected("ValueError: Invalid label. See the manual".to_owned());
        assert_eq!(
            through_the_head("ValueError: Invalid label.\nSee the manual"),
            Ok(rejected)
        );
        let unavailable = "ray.exceptions.RpcError: GCS is unavailable";
        assert_eq!(
            through_the_head(unavailable),
            Err(format!("HTTP 500: {unavailable}").into())
        );
    }
}
