//! The four calls that the operator makes, and what Ray's answers to them mean.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use rayprism_api::guest::{JobRecord, SubmitOutcome};
use rayprism_api::job::JobStatus;
use rayprism_api::json::Json;
use rayprism_api::object::Kind;
use rayprism_api::text::{MESSAGE_BYTES, keep_end, keep_start};
use rayprism_core::job::{Dashboard, TokenSource};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Reply, Request};
use crate::api::segment;
use crate::operator::Context;

const READ_DEADLINE: Duration = Duration::from_secs(5);
/// A new head holds the first submission for up to 10 s.
const WRITE_DEADLINE: Duration = Duration::from_secs(20);

/// An error is the cause of there being no usable answer.
pub(super) struct RayClient<'a> {
    pub context: &'a Context,
    pub dashboard: Dashboard,
    /// Read only once Ray asks for it, since a cluster without auth refuses a request that has one.
    pub token: Option<String>,
}

#[derive(Deserialize)]
struct Version {
    session_name: Option<String>,
}

#[derive(Deserialize)]
struct JobDetails {
    status: JobStatus,
    message: Option<Printed>,
    error_type: Option<String>,
    driver_exit_code: Option<i32>,
    start_time: Option<i64>,
    end_time: Option<i64>,
}

/// Text that a job printed. Python writes a byte that is not UTF-8 as a lone surrogate, which a `String` refuses.
#[derive(Default)]
struct Printed(String);

impl<'de> Deserialize<'de> for Printed {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Lossy;
        impl serde::de::Visitor<'_> for Lossy {
            type Value = Printed;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Printed, E> {
                Ok(Printed(String::from_utf8_lossy(bytes).into_owned()))
            }
        }
        deserializer.deserialize_bytes(Lossy)
    }
}

impl RayClient<'_> {
    pub async fn session(&mut self) -> Result<String, String> {
        let version: Version = parse(&self.call(Method::GET, "/api/version", "").await?)?;
        // Early versions of Ray do not name their session. There, only a new head Pod shows a restart.
        Ok(keep_start(version.session_name.as_deref().filter(|name| !name.is_empty()).unwrap_or("unnamed"), 128))
    }

    pub async fn job(&mut self, id: &str) -> Result<Option<JobRecord>, String> {
        let reply = self.call(Method::GET, &format!("/api/jobs/{}", segment(id)), "").await?;
        // Any other 404 is from a wrong route, and says nothing about the job.
        if reply.status == 404 && String::from_utf8_lossy(&reply.body).contains("does not exist") {
            return Ok(None);
        }
        let details: JobDetails = parse(&reply)?;
        // Times end up in status, where one beyond the year 9999 would be refused.
        let time = |millis: Option<i64>| {
            millis.filter(|millis| *millis > 0).and_then(|it| Timestamp::from_millisecond(it).ok())
        };
        Ok(Some(JobRecord {
            status: details.status,
            message: abridge(&details.message.unwrap_or_default().0),
            error_type: details.error_type.map(|name| keep_start(&name, 128)),
            exit_code: details.driver_exit_code,
            started_at: time(details.start_time),
            ended_at: time(details.end_time),
        }))
    }

    /// After an error the job may or may not have been taken. Posting again is safe: Ray refuses a duplicate id.
    pub async fn submit(&mut self, id: &str, request: &Json) -> Result<SubmitOutcome, String> {
        let mut body = request.value();
        body["submission_id"] = id.into();
        let reply = self.call(Method::POST, "/api/jobs/", &body.to_string()).await?;
        let cause = last_line(&reply);
        match reply.status {
            200 => Ok(SubmitOutcome::Accepted),
            500 if cause.contains("already exists") => Ok(SubmitOutcome::Accepted),
            // Ray answers some bad requests with a 500 and a traceback.
            400 | 413 | 500 if reply.status != 500 || cause.starts_with("ValueError") => {
                Ok(SubmitOutcome::Rejected(cause))
            }
            _ => Err(failure(&reply)),
        }
    }

    pub async fn stop(&mut self, id: &str) -> Result<(), String> {
        parse::<serde::de::IgnoredAny>(&self.call(Method::POST, &format!("/api/jobs/{}/stop", segment(id)), "").await?)
            .map(drop)
    }

    async fn call(&mut self, method: Method, path: &str, body: &str) -> Result<Reply, String> {
        let reply = self.send(method.clone(), path, body).await?;
        if !matches!(reply.status, 401 | 403) {
            return Ok(reply);
        }
        let token = self.read_token().await?;
        if token == self.token {
            return Err(token
                .map_or("it wants a token, and the cluster's spec names none", |_| "it refuses the cluster's token")
                .into());
        }
        self.token = token;
        self.send(method, path, body).await
    }

    async fn send(&self, method: Method, path: &str, body: &str) -> Result<Reply, String> {
        let deadline = if body.is_empty() { READ_DEADLINE } else { WRITE_DEADLINE };
        let sent = self.context.ray.send(&self.dashboard, Request { method, path, token: self.token.as_deref(), body });
        tokio::time::timeout(deadline, sent).await.map_err(|_| format!("no answer within {} s", deadline.as_secs()))?
    }

    async fn read_token(&self) -> Result<Option<String>, String> {
        for source in &self.dashboard.tokens {
            let token = match source {
                TokenSource::Literal(token) => Some(token.clone()),
                TokenSource::Secret { name, key } => {
                    let secret = self.context.api.find(&Kind::SECRET.named(&self.dashboard.namespace, name)).await;
                    let secret =
                        secret.map_err(|error| format!("cannot read the token from Secret {name}: {error}"))?;
                    let value = secret.and_then(|secret| secret.parse::<Secret>("").ok()?.data?.remove(key));
                    value.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned())
                }
            };
            if let Some(token) = token {
                return Ok(Some(token.trim().to_owned()));
            }
        }
        Ok(None)
    }
}

fn parse<T: DeserializeOwned>(reply: &Reply) -> Result<T, String> {
    if reply.status != 200 {
        return Err(failure(reply));
    }
    serde_json::from_slice(&reply.body).map_err(|_| "its answer is not the JSON that Ray gives".to_owned())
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

fn failure(reply: &Reply) -> String {
    format!("HTTP {}: {}", reply.status, last_line(reply))
}

/// Ray's errors are tracebacks, with the reason at the end.
fn last_line(reply: &Reply) -> String {
    keep_start(String::from_utf8_lossy(&reply.body).trim_end().lines().next_back().unwrap_or_default(), 500)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// As Python writes a string: each UTF-16 unit as an escape.
    fn escaped(text: &str) -> String {
        text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    }

    proptest! {
        #[test]
        fn a_stray_byte_costs_only_itself(before in "(👍|\\PC){0,9}", byte in 0x80u8.., after in "(👍|\\PC){0,9}") {
            let text = format!("\"{}\\udc{byte:02x}{}\"", escaped(&before), escaped(&after));
            let body = format!(r#"{{"entrypoint": {text}, "status": "FAILED", "message": {text}}}"#);
            let details: JobDetails = parse(&Reply { status: 200, body: body.into() }).unwrap();
            let message = details.message.unwrap().0;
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
            let cause = parse::<JobDetails>(&Reply { status, body: body.into() }).err().unwrap();
            prop_assert!(cause.len() < 520 && !cause.contains('\n'));
        }
    }
}
