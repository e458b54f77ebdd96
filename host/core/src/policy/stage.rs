//! A workload under review, and what a guest is shown of it.

use std::cell::{OnceCell, Ref, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use rayprism_api::policy::Subject;
use rayprism_api::{Json, Violation};
use serde::Serialize;
use serde_json::{Map, Value};

use super::Workload;
use super::pods::Summary;
use super::selection::Namespace;
use super::workload::cluster_document;
use crate::Config;

/// The parts of a subject that a patch applies to. The others only describe them.
pub(super) const PATCHED_PARTS: [&str; 4] = ["owner", "cluster", "templates", "request"];

#[derive(Clone)]
pub(super) struct Stage {
    /// Neither this nor its summary has the edits that are `unchecked`.
    pub workload: Workload,
    pub summary: Summary,
    /// What has been edited in `trees`, and is not yet known to be valid.
    pub unchecked: BTreeSet<Unchecked>,
    /// An object with those of the patched parts that have been needed so far.
    trees: RefCell<Value>,
    /// With only the other parts.
    description: Subject,
    /// Made when a guest is called, which most reviews can do without.
    subject: OnceCell<Subject>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unchecked {
    Cluster,
    Template(usize),
}

impl Stage {
    pub fn of(workload: &Workload, namespace: &Namespace, config: &Config) -> Result<Self, Violation> {
        let (workload, summary) = (workload.clone(), Summary::of(workload, config)?);
        let extensions = if workload.is_cluster_fixed() {
            r#"{"fixed":["/cluster"]}"#
        } else {
            "{}"
        };
        let description = Subject {
            namespace: text(namespace),
            extensions: extensions.into(),
            ..Subject::default()
        };
        let (unchecked, trees, subject) = (BTreeSet::new(), RefCell::new(Map::new().into()), OnceCell::new());
        let mut stage = Self {
            workload,
            summary,
            unchecked,
            trees,
            description,
            subject,
        };
        stage.describe();
        Ok(stage)
    }

    /// For when the summary has changed.
    pub fn describe(&mut self) {
        self.description.pods = text(&Vec::from_iter(self.summary.pods()));
        self.description.totals = text(&self.summary.totals(&self.workload.reserved));
        self.subject.take();
    }

    /// The text of a part that no patch applies to.
    pub fn description(&self, part: &str) -> Option<&str> {
        self.description.part(part)
    }

    pub fn subject(&self) -> &Subject {
        self.subject.get_or_init(|| {
            let Workload {
                owner,
                cluster,
                request,
                ..
            } = &self.workload;
            let cluster = cluster
                .as_ref()
                .map(|cluster| match self.unchecked.contains(&Unchecked::Cluster) {
                    true => text(&self.tree("cluster").as_deref()),
                    false => text(&cluster_document(cluster)),
                });
            let (templates, request) = (text(&self.tree("templates").as_deref()), request.as_ref().map(text));
            Subject {
                owner: text(owner),
                cluster,
                templates,
                request,
                ..self.description.clone()
            }
        })
    }

    /// One of the patched parts, if the workload has it. It is `null` if it nests too deeply to be parsed.
    pub fn tree(&self, part: &str) -> Option<Ref<'_, Value>> {
        if self.trees.borrow().get(part).is_none() {
            let Workload {
                owner,
                cluster,
                templates,
                request,
                ..
            } = &self.workload;
            self.trees.borrow_mut()[part] = match part {
                "owner" => owner.value(),
                "cluster" => serde_json::from_str(&text(&cluster_document(cluster.as_ref()?))).unwrap_or_default(),
                "templates" => templates.iter().map(|it| Value::clone(&it.template)).collect(),
                "request" => request.as_ref().map(Json::value)?,
                _ => return None,
            };
        }
        Some(Ref::map(self.trees.borrow(), |trees| &trees[part]))
    }

    /// An object that has at least those parts, for a patch to apply to.
    pub fn trees_mut<'p>(&mut self, parts: impl IntoIterator<Item = &'p str>) -> &mut Value {
        parts.into_iter().for_each(|part| drop(self.tree(part)));
        self.subject.take();
        self.trees.get_mut()
    }

    /// The part is then again what `workload` has.
    pub fn take_tree(&mut self, part: &str) -> Value {
        self.trees_mut([part])
            .as_object_mut()
            .and_then(|trees| trees.remove(part))
            .unwrap_or_default()
    }
}

fn text(value: &impl Serialize) -> Arc<str> {
    serde_json::to_string(value).unwrap_or_default().into()
}
