//! The rules that each kind of workload must meet before anything is created for it.

mod cluster;
mod job;
mod pool;
mod service;

use std::fmt;

pub use cluster::{MAX_WORKERS, cluster};
pub use job::{MAX_CLUSTER_PREFIX, job, job_id};
pub use pool::pool;
use serde::{Deserialize, Serialize};
pub use service::{incremental_upgrade, service};

/// One broken rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub struct Violation {
    pub field: String,
    pub message: String,
}

impl Violation {
    pub fn new(field: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self {
            field: field.to_string(),
            message: message.to_string(),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}

const UNSUPPORTED: &str = "is not supported by Rayprism";

/// A RayCronJob's jobs are named after it and their minute, and KubeRay takes no job's name of over 47 characters.
pub fn cron_job_name(name: &str) -> Vec<Violation> {
    let mut found = Vec::new();
    Rules::new("metadata", &mut found).check_name(name, 36);
    found
}

/// All of them, as one message.
pub fn describe(violations: &[Violation]) -> String {
    let text = violations
        .iter()
        .map(Violation::to_string)
        .collect::<Vec<_>>()
        .join("; ");
    crate::text::keep_start(&text, crate::text::MESSAGE_BYTES)
}

/// Collects the violations below one field.
struct Rules<'a> {
    path: String,
    found: &'a mut Vec<Violation>,
}

impl<'a> Rules<'a> {
    fn new(path: &str, found: &'a mut Vec<Violation>) -> Self {
        Self {
            path: path.to_owned(),
            found,
        }
    }

    fn below(&mut self, field: impl fmt::Display) -> Rules<'_> {
        Rules {
            path: format!("{}.{field}", self.path),
            found: self.found,
        }
    }

    fn refuse_if(&mut self, broken: bool, field: impl fmt::Display, message: impl fmt::Display) {
        if broken {
            self.found
                .push(Violation::new(format_args!("{}.{field}", self.path), message));
        }
    }

    fn check_name(&mut self, name: &str, max: usize) {
        self.refuse_if(
            name.len() > max,
            "name",
            format_args!("has {} characters, and may have {max}", name.len()),
        );
        let form = "must be lower-case letters, digits and dashes, begin with a letter, and not end with a dash";
        self.refuse_if(name.len() <= max && !crate::text::is_dns_1035_label(name), "name", form);
    }
}
