//! `rayprism mode list`

use std::collections::BTreeMap;

use anyhow::Result;
use rayprism_api::condition::{CANARY_STOPPED, READY};
use rayprism_api::{AttemptRecord, Json, Kind, Meta, SubmissionModeSpec};
use rayprism_operator::guests::saved::{self, Saved};
use rayprism_operator::kube::cache::Item;
use rayprism_operator::kube::{Client, Filter};
use rayprism_runtime::{Digest, Revision, builtin};

use super::repin::has_attempt;
use crate::guest::rollout::OperatorLocation;
use crate::installed::Installed;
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
const DEFAULT: &str = "(built in)";
const KEPT: &str = "kept for its jobs";

/// Attempts under way, by their mode, the SubmissionMode that gave them their revision, and that revision.
type Pins = BTreeMap<(String, String, String), usize>;

pub async fn run(operator: &OperatorLocation) -> Result<()> {
    let client = operator.connection.client()?;
    let installed = Installed::read(&client).await?;
    let (saved, mut pins) = saved_and_pinned(operator, &client).await.unwrap_or_else(|error| {
        warning(format_args!(
            "leaving out the revisions that no SubmissionMode has: {error:#}"
        ));
        Default::default()
    });
    let mut rows = vec![HEADINGS.map(String::from).to_vec()];
    rows.extend(installed.modes.iter().flat_map(|mode| rows_of(mode, &installed)));

    pins.retain(|(_, owner, _), _| installed.modes.iter().all(|(metadata, _)| metadata.name != *owner));
    let row = |mode: &str, owner: &str, scope: &str, revision: &str, jobs: usize, state: &str| {
        let saved = saved.iter().find(|saved| saved.revision == revision);
        let (version, guest) = saved.map_or(("", ""), |saved| (&saved.version, &saved.guest));
        [mode, owner, scope, version, revision, &jobs.to_string(), state, guest]
            .map(String::from)
            .to_vec()
    };
    for (mode, component) in builtin::MODES {
        let replacing: Vec<_> = installed.modes.iter().filter(|(_, spec)| spec.mode == mode).collect();
        if replacing.iter().all(|(_, spec)| spec.namespace_selector.is_some()) {
            let revision = default_revision(mode, component, &saved);
            let jobs = pins
                .remove(&(mode.to_owned(), String::new(), revision.clone()))
                .unwrap_or(0);
            let scope = if replacing.is_empty() { "all" } else { "the rest" };
            rows.push(row(mode, DEFAULT, scope, &revision, jobs, "serving"));
        }
    }
    for ((mode, owner, revision), jobs) in pins {
        let owner = if owner.is_empty() {
            DEFAULT.to_owned()
        } else {
            format!("{owner} (deleted)")
        };
        rows.push(row(&mode, &owner, "", &revision, jobs, KEPT));
    }
    print_table(&rows)
}

async fn saved_and_pinned(operator: &OperatorLocation, client: &Client) -> Result<(Vec<Saved>, Pins)> {
    let (saved, mut pins) = (
        saved::list(client, &operator.namespace(client).await?).await?,
        Pins::new(),
    );
    let jobs = live::list(client, &Kind::RAY_JOB, None, Filter::All).await?;
    for job in jobs
        .into_iter()
        .filter_map(|job| Item::new(job)?.try_as_job())
        .filter(|job| has_attempt(job))
    {
        let is_saved = |record: &AttemptRecord| saved.iter().any(|saved| saved.revision == record.revision);
        if let Some(record) = AttemptRecord::stored(&job).filter(is_saved) {
            *pins
                .entry((
                    record.mode.clone(),
                    record.submission_mode().to_owned(),
                    record.revision,
                ))
                .or_default() += 1;
        }
    }
    Ok((saved, pins))
}

/// The operator's own, which is this program's only if the two are of one version.
fn default_revision(mode: &str, component: &[u8], saved: &[Saved]) -> String {
    let ours = Revision::name_for(&Digest::of(component), &Json::default());
    let is_default = |saved: &&Saved| saved.spec.mode.is_empty() && saved.policy.is_empty() && saved.guest == mode;
    let found = saved
        .iter()
        .find(|saved| saved.revision == ours)
        .or_else(|| saved.iter().find(is_default));
    found.map(|saved| saved.revision.clone()).unwrap_or_default()
}

fn rows_of(mode: &(Meta, SubmissionModeSpec), installed: &Installed) -> Vec<Vec<String>> {
    let ((metadata, spec), status) = (mode, installed.status(&mode.0));
    let scope = match installed.namespaces_of(mode).as_deref() {
        None => "all".to_owned(),
        Some([]) => "none".to_owned(),
        Some(few) if few.len() <= 3 => few.join(","),
        Some(many) => format!("{} namespaces", many.len()),
    };
    let row = |version: &str, revision: &str, jobs: i32, state: &str, guest: &str| {
        [
            &spec.mode,
            &metadata.name,
            &scope,
            version,
            revision,
            &jobs.to_string(),
            state,
            guest,
        ]
        .map(String::from)
        .to_vec()
    };
    let trouble = match status.conditions.get(READY) {
        Some(ready) if ready.status == "True" && !spec.disabled => None,
        Some(ready) => Some(
            format!("{}: {}", ready.reason, ready.message)
                .trim_end_matches(": ")
                .to_owned(),
        ),
        None => Some("no operator has loaded it".to_owned()),
    };
    let revisions = status.revisions.iter().map(|revision| {
        let roles = [
            (&status.revision, "serving"),
            (
                &status.canary_revision,
                if status.conditions.is_true(CANARY_STOPPED) {
                    "stopped canary"
                } else {
                    "canary"
                },
            ),
        ];
        let role = roles
            .iter()
            .find(|(name, _)| **name == revision.name)
            .map_or(KEPT, |(_, role)| role);
        row(&revision.version, &revision.name, revision.jobs, role, &revision.guest)
    });
    trouble
        .map(|trouble| row("", "", 0, &trouble, ""))
        .into_iter()
        .chain(revisions)
        .collect()
}
