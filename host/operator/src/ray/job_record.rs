//! Reading what the Jobs API says about one job.

use bytes::Bytes;
use jiff::Timestamp;
use rayprism_api::JobStatus;
use rayprism_api::guest::JobRecord;
use rayprism_api::text::{MESSAGE_BYTES, abridge, keep_start};
use serde::Deserialize;
use serde_bytes::ByteBuf;

/// A job in Ray.
#[derive(Deserialize)]
#[serde(from = "JobDetails")]
pub(super) struct JobInRay {
    /// The submission's id, or Ray's own id for a driver that was not submitted.
    pub id: String,
    /// Ray's own id for the job's latest driver, once that has connected to Ray.
    pub driver_id: Option<String>,
    pub record: JobRecord,
    /// The UID of the RayJob that the job was submitted for, if the job says.
    pub owner: Option<String>,
    /// The node on which its driver runs, once it does.
    pub node_id: Option<String>,
    /// The URL of that node's agent.
    pub agent_url: Option<String>,
    /// Ray's whole message, if the job failed before its driver had a node.
    pub start_failure: Option<Bytes>,
}

/// A job as Ray writes it.
#[derive(Deserialize)]
struct JobDetails {
    submission_id: Option<String>,
    job_id: Option<String>,
    status: JobStatus,
    /// Python writes a byte that is not UTF-8 as a lone surrogate, which a `String` cannot hold.
    message: Option<ByteBuf>,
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

impl From<JobDetails> for JobInRay {
    fn from(details: JobDetails) -> Self {
        let message = details.message.map(|message| Bytes::from(message.into_vec()));
        let has_failed_to_start = details.status == JobStatus::Failed && details.driver_node_id.is_none();
        let record = JobRecord {
            status: details.status,
            message: abridge(
                &String::from_utf8_lossy(message.as_deref().unwrap_or_default()),
                MESSAGE_BYTES,
            ),
            error_type: details.error_type.map(|name| keep_start(&name, 128)),
            exit_code: details.driver_exit_code,
            started_at: details.start_time.and_then(timestamp),
            ended_at: details.end_time.and_then(timestamp),
        };
        Self {
            driver_id: details.job_id.as_deref().map(|id| keep_start(id, 64)),
            id: details.submission_id.or(details.job_id).unwrap_or_default(),
            record,
            owner: details.metadata.and_then(|metadata| metadata.owner),
            node_id: details.driver_node_id,
            agent_url: details.driver_agent_http_address,
            start_failure: if has_failed_to_start { message } else { None },
        }
    }
}

/// Drops a time that is unset or out of range. Times end up in a status, where one beyond the year 9999 is invalid.
fn timestamp(milliseconds: i64) -> Option<Timestamp> {
    if milliseconds <= 0 {
        return None;
    }
    Timestamp::from_millisecond(milliseconds).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ray::Reply;

    /// Writes a string as Python does, with each UTF-16 unit as an escape.
    fn escaped(text: &str) -> String {
        text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    }

    proptest! {
        #[test]
        fn a_stray_byte_costs_only_itself(before in "(👍|\\PC){0,9}", byte in 0x80u8.., after in "(👍|\\PC){0,9}") {
            let text = format!("\"{}\\udc{byte:02x}{}\"", escaped(&before), escaped(&after));
            let body = format!(r#"{{"entrypoint": {text}, "status": "FAILED", "message": {text}}}"#);
            let details: JobDetails = Reply { status: 200, body: body.into() }.parse().unwrap();
            let message = String::from_utf8_lossy(&details.message.unwrap()).into_owned();
            let between = message.strip_prefix(&before).and_then(|rest| rest.strip_suffix(&after)).unwrap();
            prop_assert!(!between.is_empty() && between.chars().all(|c| c == char::REPLACEMENT_CHARACTER));
        }

        #[test]
        fn a_long_message_keeps_its_first_line_and_its_end(
            first in "\\PC{0,40}",
            line in "\\PC{0,9}\n",
            lines in 0..3000usize,
        ) {
            let abridged = abridge(&format!("{first}\n{}the cause", line.repeat(lines)), MESSAGE_BYTES);
            prop_assert!(abridged.len() <= MESSAGE_BYTES);
            prop_assert!(abridged.starts_with(&first) && abridged.ends_with("the cause"));
        }

        #[test]
        fn any_other_answer_gives_a_short_cause(status: u16, body in prop::collection::vec(any::<u8>(), 0..2000)) {
            let reply = Reply { status, body: body.into() };
            let cause = reply.parse::<JobDetails>().err().unwrap().0;
            prop_assert!(cause.len() < 520 && !cause.contains('\n'));
        }
    }
}
