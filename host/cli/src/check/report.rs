//! Collects the lines of the report under their headings.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::Result;
use rayprism_api::Meta;

use crate::output::print;

/// A heading of the report. Sections are printed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Rejected,
    Unsupported,
    NotAsWritten,
    CannotRollBack,
    Changed,
    Different,
    Unchecked,
    OldCrds,
    BeforeNewCrds,
}

impl Section {
    fn title(self) -> &'static str {
        match self {
            Self::Rejected => "Rayprism would refuse",
            Self::Unsupported => "Rayprism does not serve",
            Self::NotAsWritten => "Would not run as written",
            Self::CannotRollBack => "KubeRay could not take back",
            Self::Changed => "Rayprism's first reconcile would change",
            Self::Different => "Rayprism treats differently, on purpose",
            Self::Unchecked => "Could not be checked",
            Self::OldCrds => "The installed CRDs are older than Rayprism's",
            Self::BeforeNewCrds => "Before Rayprism's CRDs, which are optional, can replace KubeRay's",
        }
    }

    /// Says whether a line in this section must be dealt with before the move. The other sections only inform.
    fn blocks_the_move(self) -> bool {
        matches!(
            self,
            Self::Rejected | Self::Unsupported | Self::NotAsWritten | Self::CannotRollBack
        )
    }
}

#[derive(Default)]
pub struct Report {
    /// Only a section that has lines is present.
    sections: BTreeMap<Section, Vec<String>>,
}

impl Report {
    pub fn add(&mut self, section: Section, line: String) {
        self.sections.entry(section).or_default().push(line);
    }

    /// Returns a view of the report that puts an object's kind and name before each line.
    pub fn about(&mut self, kind: &str, object: &Meta) -> ObjectReport<'_> {
        let subject = match object.namespace.as_str() {
            "" => format!("{kind} {}", object.name),
            namespace => format!("{kind} {namespace}/{}", object.name),
        };
        ObjectReport { report: self, subject }
    }

    pub fn blocks_the_move(&self) -> bool {
        self.sections.keys().any(|section| section.blocks_the_move())
    }

    pub fn print(&self) -> Result<()> {
        for (section, lines) in &self.sections {
            print(format_args!("{}:\n  {}\n", section.title(), lines.join("\n  ")))?;
        }
        Ok(())
    }
}

/// Adds lines about one object to the report.
pub struct ObjectReport<'a> {
    report: &'a mut Report,
    subject: String,
}

impl ObjectReport<'_> {
    pub fn add(&mut self, section: Section, message: impl Display) {
        self.report.add(section, format!("{}: {message}", self.subject));
    }

    pub fn add_all(&mut self, section: Section, messages: impl IntoIterator<Item = impl Display>) {
        for message in messages {
            self.add(section, message);
        }
    }
}
