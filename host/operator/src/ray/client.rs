//! The calls that the operator makes, and what Ray's answers to them mean.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use jiff::Timestamp;
use rayprism_api::guest::{JobRecord, SubmitOutcome};
use rayprism_api::text::{MESSAGE_BYTES, keep_end, keep_start};
use rayprism_api::{JobStatus, Json, keys};
use rayprism_core::Dashboard;
use rayprism_core::job::{Subject, UNNAMED_SESSION};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Proxied, Reply, Request, Transport, read_token};
use crate::clock::Clock;
use crate::kube::{Api, Client, Unusable, segment};
use crate::metrics::Metrics;

const READ_DEADLINE: Duration = Duration::from_secs(5);
/// A new head holds the first submission for up to 10 s.
const WRITE_DEADLINE: Duration = Duration::from_secs(20);

/// What it takes to reach any dashboard.
pub struct Dashboards {
    pub(crate) transport: Arc<dyn Transport>,
    /// For the Secrets that hold tokens.
    pub(crate) api: Arc<dyn Api>,
    pub(crate) clock: Clock,
    pub(crate) metrics: Arc<Metrics>,
}

impl Dashboards {
    /// For a command, which runs outside the cluster.
    pub fn through_api_server(client: Client) -> Self {
        let transport = Arc::new(Proxied::new(client.clone()));
        Self {
            transport,
            api: Arc::new(client),
            clock: Clock::System,
            metrics: Arc::default(),
        }
    }
}

pub(super) struct RayClient<'a> {
    pub dashboards: &'a Dashboards,
    pub dashboard: Dashboard,
    /// Read only once Ray asks for it, since a cluster without auth refuses a request that has one.
    pub token: Option<String>,
}

#[derive(Deserialize)]
struct Version {
    session_name: Option<String>,
    ray_version: Option<String>,
}

#[derive(Deserialize)]
struct JobDetails {
    /// A driver that was not submitted has only the second.
    submission_id: Option<String>,
    job_id: Option<String>,
    status: JobStatus,
    /// Python writes a byte that is not UTF-8 as a lone surrogate, which a `String` refuses.
    message: Option<serde_bytes::ByteBuf>,
    error_type: Option<String>,
    driver_exit_code: Option<i32>,
    driver_node_id: Option<String>,
    driver_agent_http_address: Option<String>,
    start_time: Option<i64>,
    end_time: Option<i64>,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "rayprism.dev/rayjob-uid")]
    owner: Option<String>,
}

/// A job in Ray.
pub(super) struct Found {
    pub record: JobRecord,
    /// The UID of the RayJob that it was submitted for, if it says.
    pub owner: Option<String>,
    /// Where its driver runs, once it does.
    pub node: Option<String>,
    /// The URL of that node's agent.
    pub agent: Option<String>,
    /// Ray's whole message, if the job failed before its driver had a node.
    pub start_failure: Option<Bytes>,
}

impl From<JobDetails> for JobRecord {
    fn from(details: JobDetails) -> Self {
        // Times end up in status, where one beyond the year 9999 would be refused.
        let time = |millis: Option<i64>| {
            millis
                .filter(|millis| *millis > 0)
                .and_then(|it| Timestamp::from_millisecond(it).ok())
        };
        Self {
            status: details.status,
            message: abridge(&String::from_utf8_lossy(&details.message.unwrap_or_default())),
            error_type: details.error_type.map(|name| keep_start(&name, 128)),
            exit_code: details.driver_exit_code,
            started_at: time(details.start_time),
            ended_at: time(details.end_time),
        }
    }
}

impl RayClient<'_> {
    pub async fn session(&mut self) -> Result<String, Unusable> {
        let version: Version = parse(&self.call(Method::GET, "/api/version", "").await?)?;
        Ok(keep_start(
            version
                .session_name
                .as_deref()
                .filter(|name| !name.is_empty())
                .unwrap_or(UNNAMED_SESSION),
            128,
        ))
    }

    /// Ray's major and minor version.
    pub async fn version(&mut self) -> Result<(u32, u32), Unusable> {
        let version: Version = parse(&self.call(Method::GET, "/api/version", "").await?)?;
        let mut numbers = version
            .ray_version
            .iter()
            .flat_map(|text| text.split('.'))
            .map_while(|it| it.parse().ok());
        numbers
            .next()
            .zip(numbers.next())
            .ok_or_else(|| "it does not say which version it is".into())
    }

    pub async fn job(&mut self, id: &str) -> Result<Option<Found>, Unusable> {
        let reply = self
            .call(Method::GET, &format!("/api/jobs/{}", segment(id)), "")
            .await?;
        // Any other 404 is from a wrong route, and says nothing about the job.
        if reply.status == 404 && String::from_utf8_lossy(&reply.body).contains("does not exist") {
            return Ok(None);
        }
        let mut details: JobDetails = parse(&reply)?;
        let (owner, node) = (
            details.metadata.take().and_then(|metadata| metadata.owner),
            details.driver_node_id.take(),
        );
        let agent = details.driver_agent_http_address.take();
        let failed_to_start = details.status == JobStatus::Failed && node.is_none();
        let start_failure = details
            .message
            .as_ref()
            .filter(|_| failed_to_start)
            .map(|it| Bytes::copy_from_slice(it));
        Ok(Some(Found {
            owner,
            node,
            agent,
            start_failure,
            record: details.into(),
        }))
    }

    /// Every job and driver that Ray knows, with its id.
    pub async fn jobs(&mut self) -> Result<Vec<(String, JobRecord)>, Unusable> {
        let listed: Vec<JobDetails> = parse(&self.call(Method::GET, "/api/jobs/", "").await?)?;
        let with_id = |mut it: JobDetails| {
            (
                it.submission_id.take().or(it.job_id.take()).unwrap_or_default(),
                it.into(),
            )
        };
        Ok(listed.into_iter().map(with_id).collect())
    }

    /// After an error the job may or may not have been taken. Posting again is safe: Ray refuses a duplicate id.
    pub async fn submit(&mut self, subject: &Subject, request: &Json) -> Result<SubmitOutcome, Unusable> {
        let mut body = request.value();
        body["submission_id"] = subject.job_id.as_str().into();
        // Whatever else a guest has put there, Ray will refuse.
        if body["metadata"].is_object() || body["metadata"].is_null() {
            body["metadata"][keys::RAYJOB_UID] = subject.owner.as_str().into();
        }
        self.post(&body).await
    }

    pub async fn post(&mut self, job: &serde_json::Value) -> Result<SubmitOutcome, Unusable> {
        submit_outcome(&self.call(Method::POST, "/api/jobs/", &job.to_string()).await?)
    }

    pub async fn stop(&mut self, id: &str) -> Result<(), Unusable> {
        parse::<serde::de::IgnoredAny>(
            &self
                .call(Method::POST, &format!("/api/jobs/{}/stop", segment(id)), "")
                .await?,
        )
        .map(drop)
    }

    pub async fn call(&mut self, method: Method, path: &str, body: &str) -> Result<Reply, Unusable> {
        match self.send(method.clone(), path, body).await? {
            Reply { status: 401 | 403, .. } => {}
            reply => return Ok(reply),
        }
        let token = read_token(&*self.dashboards.api, &self.dashboard).await?;
        if token == self.token {
            let none = "it wants a token, and the cluster's spec names none";
            return Err(token.map_or(none, |_| "it refuses the cluster's token").into());
        }
        self.token = token;
        self.send(method, path, body).await
    }

    async fn send(&self, method: Method, path: &str, body: &str) -> Result<Reply, Unusable> {
        let deadline = if body.is_empty() { READ_DEADLINE } else { WRITE_DEADLINE };
        let request = Request {
            method,
            path,
            token: self.token.as_deref(),
            body,
            from_byte: None,
        };
        let sent = self.dashboards.transport.send(&self.dashboard, request);
        tokio::time::timeout(deadline, sent)
            .await
            .map_err(|_| format!("no answer within {} s", deadline.as_secs()))?
    }
}

fn submit_outcome(reply: &Reply) -> Result<SubmitOutcome, Unusable> {
    let cause = cause(reply);
    // Ray answers some bad requests with a 500 and a traceback.
    let is_bad_request = ["ValueError", "TypeError"]
        .iter()
        .any(|exception| cause.starts_with(exception));
    match reply.status {
        200 => Ok(SubmitOutcome::Accepted),
        400 | 500 if cause.contains("already exists") => Ok(SubmitOutcome::Accepted),
        400 | 413 => Ok(SubmitOutcome::Rejected(cause)),
        500 if is_bad_request => Ok(SubmitOutcome::Rejected(cause)),
        _ => Err(failure(reply)),
    }
}

pub(super) fn parse<T: DeserializeOwned>(reply: &Reply) -> Result<T, Unusable> {
    if reply.status != 200 {
        return Err(failure(reply));
    }
    serde_json::from_slice(&reply.body).map_err(|_| "its answer is not the JSON that Ray gives".into())
}

/// The first line says what failed, and the last ones why.
fn abridge(message: &str) -> String {
    match message.split_once('\n').filter(|_| message.len() > MESSAGE_BYTES) {
        Some((first, rest)) => {
            let first = keep_start(first, 200);
            format!("{first}\n{}", keep_end(rest, MESSAGE_BYTES - first.len() - 1))
        }
        None => keep_end(message, MESSAGE_BYTES),
    }
}

pub(super) fn failure(reply: &Reply) -> Unusable {
    Unusable(format!("HTTP {}: {}", reply.status, cause(reply)))
}

/// Ray's errors are tracebacks, whose last exception is the cause. When the head passes on one from its job agent, it
/// adds a line with only a full stop.
fn cause(reply: &Reply) -> String {
    let end = String::from_utf8_lossy(&reply.body[reply.body.len().saturating_sub(MESSAGE_BYTES)..]);
    let lines: Vec<_> = end.lines().filter(|line| !matches!(line.trim(), "" | ".")).collect();
    let is_exception = |line: &&str| {
        let name = line.split_once(':').map_or("", |(name, _)| name);
        !name.contains(' ') && (name.ends_with("Error") || name.ends_with("Exception"))
    };
    let first = lines
        .iter()
        .rposition(is_exception)
        .unwrap_or(lines.len().saturating_sub(1));
    keep_start(&lines[first..].join(" "), 500)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// As Python writes a string: each UTF-16 unit as an escape.
    fn escaped(text: &str) -> String {
        text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    }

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

    proptest! {
        #[test]
        fn a_stray_byte_costs_only_itself(before in "(👍|\\PC){0,9}", byte in 0x80u8.., after in "(👍|\\PC){0,9}") {
            let text = format!("\"{}\\udc{byte:02x}{}\"", escaped(&before), escaped(&after));
            let body = format!(r#"{{"entrypoint": {text}, "status": "FAILED", "message": {text}}}"#);
            let details: JobDetails = parse(&Reply { status: 200, body: body.into() }).unwrap();
            let message = String::from_utf8_lossy(&details.message.unwrap()).into_owned();
            let between = message.strip_prefix(&before).and_then(|rest| rest.strip_suffix(&after)).unwrap();
            prop_assert!(!between.is_empty() && between.chars().all(|c| c == char::REPLACEMENT_CHARACTER));
        }

        #[test]
        fn a_long_message_keeps_its_first_line_and_its_end(first in "\\PC{0,40}", line in "\\PC{0,9}\n", lines in 0..3000usize) {
            let abridged = abridge(&format!("{first}\n{}the cause", line.repeat(lines)));
            prop_assert!(abridged.len() <= MESSAGE_BYTES && abridged.starts_with(&first) && abridged.ends_with("the cause"));
        }

        #[test]
        fn any_other_answer_gives_a_short_cause(status: u16, body in prop::collection::vec(any::<u8>(), 0..2000)) {
            let cause = parse::<JobDetails>(&Reply { status, body: body.into() }).err().unwrap().0;
            prop_assert!(cause.len() < 520 && !cause.contains('\n'));
        }
    }
}
