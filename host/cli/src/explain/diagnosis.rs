//! What the explanations of all kinds share, and how it is printed.

use std::fmt::{self, Display, Formatter};

use rayprism_api::policy::Mutation;
use rayprism_api::{Kind, Meta, Pod, keys};
use rayprism_core::diagnosis::pod_cause;
use rayprism_core::{Cause, CauseKind};
use serde::Serialize;

use super::supervision::Supervision;
use crate::output::table;

/// The part that every explanation ends with. The names of its fields are those of the JSON output.
#[derive(Serialize)]
pub struct Diagnosis {
    pub objects: Vec<Part>,
    /// What policies have changed.
    pub mutations: Vec<Mutation>,
    /// Why the workload's policies would deny it, if it runs all the same.
    pub violation: Option<String>,
    #[serde(flatten)]
    pub supervision: Supervision,
    /// What the workload waits for, or how it ended.
    pub situation: String,
    pub advice: Option<String>,
}

/// One of the objects that make up a workload.
#[derive(Serialize)]
pub struct Part {
    pub kind: String,
    pub name: String,
    pub state: String,
}

/// Where a workload stands, and what to do about it.
pub struct Situation {
    pub message: String,
    /// This may hold placeholders such as `{namespace}`.
    pub advice: Option<&'static str>,
}

impl Situation {
    /// Describes a situation that has no advice.
    pub fn plain(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            advice: None,
        }
    }

    /// Describes a cause, with the advice for its kind.
    pub fn caused_by(cause: Cause) -> Self {
        Self {
            advice: cause.kind.advice(),
            message: cause.message,
        }
    }

    /// Describes a workload whose status no operator has written.
    pub fn not_started(advice: &'static str) -> Self {
        Self::plain("No operator has started it.").or_advise(advice)
    }

    /// Adds advice, unless there is some already.
    pub fn or_advise(mut self, advice: &'static str) -> Self {
        self.advice.get_or_insert(advice);
        self
    }
}

/// Returns the cause for which a workload that has been deleted still exists.
pub fn being_deleted(workload: &Meta) -> Cause {
    if workload.has_finalizer(keys::CALLS_FINALIZER)
        && let Some(cause) = deletion_awaiting_call(&Supervision::of(workload))
    {
        return cause;
    }
    let finalizers = workload.finalizers.join(", ");
    CauseKind::HeldByFinalizers.because(format!("It is being deleted, and has the finalizers {finalizers}"))
}

/// Returns the cause for which a deletion waits, if a guest has a call under way.
pub fn deletion_awaiting_call(supervision: &Supervision) -> Option<Cause> {
    let call = supervision.pending_call()?;
    let message = format!("It is being deleted, and waits up to two minutes for {call}.");
    Some(CauseKind::Unknown.because(message))
}

impl Part {
    pub fn new(kind: &Kind, object: &Meta, state: String) -> Self {
        Self {
            kind: kind.kind.to_string(),
            name: object.name.clone(),
            state,
        }
    }

    pub fn of_pod(pod: &Pod) -> Self {
        let state = if pod.metadata.is_deleting() {
            "Terminating".to_owned()
        } else if let Some(cause) = pod_cause(pod) {
            cause.message
        } else if pod.is_ready() {
            "Ready".to_owned()
        } else {
            pod.status.phase.clone()
        };
        Self::new(&Kind::POD, &pod.metadata, state)
    }

    fn row(&self) -> [String; 3] {
        [self.kind.clone(), self.name.clone(), self.state.clone()]
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_section(f, "Objects", self.objects.iter().map(Part::row))?;

        let mutations = self.mutations.iter().map(Mutation::to_string);
        let policy_lines = mutations.chain(self.violation.clone());
        write_section(f, "Policies", policy_lines.map(|line| [line]))?;
        self.supervision.fmt(f)?;

        writeln!(f, "\nNow\n  {}", self.situation.replace('\n', "\n  "))?;
        if let Some(advice) = &self.advice {
            writeln!(f, "\nWhat to do\n  {advice}")?;
        }
        Ok(())
    }
}

/// Writes a title and an indented table, or nothing if there are no rows.
pub fn write_section<const COLUMNS: usize>(
    f: &mut Formatter,
    title: &str,
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> fmt::Result {
    let mut indented_rows = Vec::new();
    for row in rows {
        // An empty first column indents the table.
        let mut cells = vec![String::new()];
        cells.extend(row.map(|cell| cell.replace('\n', " ")));
        indented_rows.push(cells);
    }
    if indented_rows.is_empty() {
        return Ok(());
    }
    write!(f, "\n{title}\n{}", table(&indented_rows))
}
