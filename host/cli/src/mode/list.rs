//! `rayprism mode list` prints a table with a row for each revision of each mode.

use std::collections::BTreeMap;

use anyhow::Result;
use rayprism_api::condition::{CANARY_STOPPED, READY};
use rayprism_api::{Json, Kind, SubmissionModeSpec, SubmissionModeStatus};
use rayprism_operator::guests::saved::{self, Saved};
use rayprism_operator::kube::cache::Item;
use rayprism_operator::kube::{Client, Filter};
use rayprism_runtime::{Digest, Revision, builtin};

use super::attempt::current_attempt;
use crate::guest::OperatorLocation;
use crate::guest::resource::NOT_LOADED;
use crate::installed::{InstalledModes, SubmissionMode};
use crate::live;
use crate::output::{print_table, warning};

const HEADINGS: [&str; 8] = [
    "MODE",
    "SERVED BY",
    "NAMESPACES",
    "VERSION",
    "REVISION",
    "JOBS",
    "STATE",
    "GUEST",
];
const BUILT_IN: &str = "(built in)";
const UNKNOWN: &str = "?";
const SERVING: &str = "serving";
const KEPT: &str = "kept for its jobs";
/// A row names at most this many namespaces. If there are more, it gives their number.
const MAX_NAMED_NAMESPACES: usize = 3;

#[derive(Clone, Default)]
struct Row {
    mode: String,
    served_by: String,
    namespaces: String,
    version: String,
    revision: String,
    /// This is `None` if the jobs could not be counted.
    jobs: Option<i32>,
    state: String,
    guest: String,
}

impl Row {
    fn into_cells(self) -> Vec<String> {
        vec![
            self.mode,
            self.served_by,
            self.namespaces,
            self.version,
            self.revision,
            self.jobs.map_or_else(|| UNKNOWN.to_owned(), |jobs| jobs.to_string()),
            self.state,
            self.guest,
        ]
    }
}

pub async fn run(operator: &OperatorLocation) -> Result<()> {
    let client = operator.connection.client()?;
    let installed = InstalledModes::read(&client).await?;
    let mut rows = Vec::new();
    for mode in &installed.modes {
        rows.extend(submission_mode_rows(mode, &installed));
    }
    match RevisionsWithoutStatus::read(operator, &client, &installed).await {
        Ok(revisions) => rows.extend(revisions.into_rows(&installed)),
        Err(error) => {
            warning(format_args!(
                "the built-in modes lack their revisions and jobs, and revisions that are kept for jobs may be \
                 missing: {error:#}"
            ));
            rows.extend(
                builtin::MODES
                    .iter()
                    .filter_map(|(mode, _)| builtin_row(mode, &installed)),
            );
        }
    }

    let mut table = vec![HEADINGS.map(String::from).to_vec()];
    table.extend(rows.into_iter().map(Row::into_cells));
    print_table(&table)
}

/// Returns a row for each revision in a SubmissionMode's status, after one that says why it is not ready, if it is not.
fn submission_mode_rows(mode: &SubmissionMode, installed: &InstalledModes) -> Vec<Row> {
    let (metadata, spec) = mode;
    let status = installed.status(metadata);
    let common = Row {
        mode: spec.mode.clone(),
        served_by: metadata.name.clone(),
        namespaces: describe_namespaces(mode, installed),
        jobs: Some(0),
        ..Row::default()
    };

    let mut rows = Vec::new();
    if let Err(state) = check_serves(spec, &status) {
        rows.push(Row {
            state,
            ..common.clone()
        });
    }
    for revision in &status.revisions {
        rows.push(Row {
            version: revision.version.clone(),
            revision: revision.name.clone(),
            jobs: Some(revision.jobs),
            state: revision_state(&revision.name, &status).to_owned(),
            guest: revision.guest.clone(),
            ..common.clone()
        });
    }
    rows
}

/// Returns what a built-in mode's row can say without its revision, unless the mode is replaced in every namespace.
fn builtin_row(mode: &str, installed: &InstalledModes) -> Option<Row> {
    let replacements = installed.for_mode(mode);
    if replacements.iter().any(|(_, spec)| spec.namespace_selector.is_none()) {
        return None;
    }
    let namespaces = if replacements.is_empty() { "all" } else { "the rest" };
    Some(Row {
        mode: mode.to_owned(),
        served_by: BUILT_IN.to_owned(),
        namespaces: namespaces.to_owned(),
        state: SERVING.to_owned(),
        ..Row::default()
    })
}

fn describe_namespaces(mode: &SubmissionMode, installed: &InstalledModes) -> String {
    let (_, spec) = mode;
    if spec.namespace_selector.is_none() {
        return "all".to_owned();
    }
    let namespaces = installed.namespaces_served_by(mode);
    match namespaces.len() {
        0 => "none".to_owned(),
        1..=MAX_NAMED_NAMESPACES => namespaces.join(","),
        count => format!("{count} namespaces"),
    }
}

/// Checks that a SubmissionMode serves its present spec. The error is the text for the column STATE.
fn check_serves(spec: &SubmissionModeSpec, status: &SubmissionModeStatus) -> Result<(), String> {
    let Some(ready) = status.conditions.get(READY) else {
        return Err(NOT_LOADED.to_owned());
    };
    if ready.status == "True" && !spec.disabled {
        return Ok(());
    }
    // The message may be empty.
    let cause = format!("{}: {}", ready.reason, ready.message);
    Err(cause.trim_end_matches(": ").to_owned())
}

fn revision_state(revision: &str, status: &SubmissionModeStatus) -> &'static str {
    if revision == status.revision {
        SERVING
    } else if revision != status.canary_revision {
        KEPT
    } else if status.conditions.is_true(CANARY_STOPPED) {
        "stopped canary"
    } else {
        "canary"
    }
}

/// What an attempt is pinned to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pin {
    mode: String,
    /// The SubmissionMode that gave the attempt its revision. It is empty for the operator's own guests.
    submission_mode: String,
    revision: String,
}

/// What is known of the revisions that no status lists: the operator's own, and those of deleted SubmissionModes.
struct RevisionsWithoutStatus {
    saved: Vec<Saved>,
    /// How many attempts are under way with each pin.
    job_counts: BTreeMap<Pin, i32>,
}

impl RevisionsWithoutStatus {
    async fn read(operator: &OperatorLocation, client: &Client, installed: &InstalledModes) -> Result<Self> {
        let namespace = operator.namespace(client).await?;
        let mut revisions = Self {
            saved: saved::list(client, &namespace).await?,
            job_counts: BTreeMap::new(),
        };
        for object in live::list(client, &Kind::RAY_JOB, None, Filter::All).await? {
            let Some(job) = Item::new(object).and_then(Item::try_as_job) else {
                continue;
            };
            let Some(record) = current_attempt(&job) else {
                continue;
            };
            let pin = Pin {
                mode: record.mode.clone(),
                submission_mode: record.submission_mode().to_owned(),
                revision: record.revision,
            };
            let is_in_a_status = installed
                .modes
                .iter()
                .any(|(metadata, _)| metadata.name == pin.submission_mode);
            if !is_in_a_status && revisions.find_saved(&pin.revision).is_some() {
                *revisions.job_counts.entry(pin).or_default() += 1;
            }
        }
        Ok(revisions)
    }

    /// Returns a row for each built-in mode that still serves some namespace, and then one for each other revision that
    /// jobs are pinned to.
    fn into_rows(mut self, installed: &InstalledModes) -> Vec<Row> {
        let mut rows = Vec::new();
        for (mode, component) in builtin::MODES {
            let Some(Row { namespaces, state, .. }) = builtin_row(mode, installed) else {
                continue;
            };
            let pin = Pin {
                mode: mode.to_owned(),
                submission_mode: String::new(),
                revision: self.builtin_revision(mode, component),
            };
            // The count is taken out, so that the revision is not also listed as kept.
            let jobs = self.job_counts.remove(&pin).unwrap_or(0);
            rows.push(Row {
                namespaces,
                jobs: Some(jobs),
                state,
                ..self.row_for(&pin)
            });
        }
        for (pin, &jobs) in &self.job_counts {
            rows.push(Row {
                jobs: Some(jobs),
                state: KEPT.to_owned(),
                ..self.row_for(pin)
            });
        }
        rows
    }

    /// Fills in the columns that follow from a pin.
    fn row_for(&self, pin: &Pin) -> Row {
        let served_by = match pin.submission_mode.as_str() {
            "" => BUILT_IN.to_owned(),
            deleted => format!("{deleted} (deleted)"),
        };
        let mut row = Row {
            mode: pin.mode.clone(),
            served_by,
            revision: pin.revision.clone(),
            ..Row::default()
        };
        if let Some(saved) = self.find_saved(&pin.revision) {
            row.version = saved.version.clone();
            row.guest = saved.guest.clone();
        }
        row
    }

    /// Returns the revision of a built-in mode as the operator has it, or an empty string if it has saved none.
    /// That is the revision of this program's `component` only if the two programs are of one version.
    fn builtin_revision(&self, mode: &str, component: &[u8]) -> String {
        let ours = Revision::name_for(&Digest::of(component), &Json::default());
        if self.find_saved(&ours).is_some() {
            return ours;
        }
        for saved in &self.saved {
            let is_operators_own = saved.spec.mode.is_empty() && saved.policy.is_empty();
            if is_operators_own && saved.guest == mode {
                return saved.revision.clone();
            }
        }
        String::new()
    }

    fn find_saved(&self, revision: &str) -> Option<&Saved> {
        self.saved.iter().find(|saved| saved.revision == revision)
    }
}
