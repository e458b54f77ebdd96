//! A workload at one stage of its review, and what a guest is shown of it.

use std::cell::OnceCell;
use std::sync::Arc;

use rayprism_api::Violation;
use rayprism_api::policy::Subject;
use rayprism_api::tags::Tags;
use serde::Serialize;
use serde_json::Value;

use super::pods::Summary;
use super::workload::{Workload, cluster_document};
use crate::config::Config;

/// The parts of a subject that a patch applies to. The other parts only describe these.
pub(super) const PATCHED_PARTS: [&str; 4] = ["owner", "cluster", "templates", "request"];

/// What a subject shows of a namespace.
#[derive(Default, Hash, Serialize)]
pub(super) struct Namespace {
    pub name: String,
    pub labels: Tags,
    pub annotations: Tags,
}

/// A stage never changes: a mutation leads to a new one.
pub(super) struct Stage {
    pub workload: Workload,
    pub summary: Summary,
    /// A subject that has only the describing parts.
    description: Subject,
    /// The whole subject. It is made when a guest is called, which a review with known answers can do without.
    subject: OnceCell<Subject>,
    /// Each of [`PATCHED_PARTS`], parsed when it is first needed.
    trees: [OnceCell<Option<Value>>; PATCHED_PARTS.len()],
}

impl Stage {
    pub fn new(workload: &Workload, namespace: &Namespace, config: &Config) -> Result<Self, Violation> {
        let summary = Summary::of(workload, config)?;
        Ok(Self::describe(workload.clone(), summary, text(namespace)))
    }

    /// Returns the stage that a mutation of this one leads to.
    pub fn next(&self, workload: Workload, summary: Summary) -> Self {
        Self::describe(workload, summary, self.description.namespace.clone())
    }

    /// Makes a stage, with the parts of its subject that only describe the workload. The rest is made when it is
    /// needed.
    fn describe(workload: Workload, summary: Summary, namespace: Arc<str>) -> Self {
        let extensions = if workload.is_cluster_fixed() {
            r#"{"fixed":["/cluster"]}"#
        } else {
            "{}"
        };
        let description = Subject {
            namespace,
            pods: text(&summary.pods().collect::<Vec<_>>()),
            totals: text(&summary.totals(&workload.reserved)),
            extensions: extensions.into(),
            ..Subject::default()
        };
        Self {
            workload,
            summary,
            description,
            subject: OnceCell::new(),
            trees: Default::default(),
        }
    }

    /// Returns the text of a part that no patch applies to.
    pub fn description(&self, part: &str) -> Option<&str> {
        self.description.part(part)
    }

    pub fn subject(&self) -> &Subject {
        self.subject.get_or_init(|| {
            let workload = &self.workload;
            let templates: Vec<_> = workload.templates.iter().map(|template| &template.template).collect();
            Subject {
                owner: text(&workload.owner),
                cluster: workload
                    .cluster
                    .as_ref()
                    .map(|cluster| text(&cluster_document(cluster))),
                templates: text(&templates),
                request: workload.request.as_ref().map(text),
                ..self.description.clone()
            }
        })
    }

    /// Returns one of the patched parts, if the workload has it. It is `null` if it nests too deeply to be parsed.
    pub fn tree(&self, part: &str) -> Option<&Value> {
        let index = PATCHED_PARTS.iter().position(|known| *known == part)?;
        self.trees[index].get_or_init(|| self.parse(part)).as_ref()
    }

    fn parse(&self, part: &str) -> Option<Value> {
        let workload = &self.workload;
        match part {
            "owner" => Some(workload.owner.value()),
            "cluster" => {
                let cluster = text(&cluster_document(workload.cluster.as_ref()?));
                Some(serde_json::from_str(&cluster).unwrap_or_default())
            }
            "templates" => Some(
                workload
                    .templates
                    .iter()
                    .map(|template| Value::clone(&template.template))
                    .collect(),
            ),
            "request" => Some(workload.request.as_ref()?.value()),
            _ => None,
        }
    }
}

fn text(value: &impl Serialize) -> Arc<str> {
    serde_json::to_string(value).unwrap_or_default().into()
}
