//! The revisions that one SubmissionMode or RayPolicy has loaded.
//!
//! `G` is the compiled guest, which a decision passes along and never looks into.

use data_encoding::HEXLOWER;
use rayprism_api::Json;
use rayprism_api::mode::Canary;
use sha2::{Digest, Sha256};

/// What a status says of a revision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RevisionInfo {
    /// The revision's name, which is derived from its component and its config.
    pub name: String,
    /// The name that the guest reports.
    pub guest: String,
    /// The version that the guest reports.
    pub version: String,
    /// The component's digest.
    pub digest: String,
}

/// A revision whose guest can be called.
#[derive(Clone)]
pub struct Loaded<G> {
    pub info: RevisionInfo,
    pub guest: G,
}

/// A second revision, for some of a mode's jobs.
#[derive(Clone)]
pub struct LoadedCanary<G> {
    pub revision: Loaded<G>,
    pub spec: Canary,
    /// A hash of the revision and the spec. A canary with another hash gets a fresh start.
    pub hash: String,
    /// A stopped canary takes no new attempts.
    pub is_stopped: bool,
}

impl<G> LoadedCanary<G> {
    pub(super) fn new(revision: Loaded<G>, spec: &Canary) -> Self {
        // The status stores this hash, so its derivation may never change.
        let identity = Json::of(&(&revision.info.name, spec));
        let hash = HEXLOWER.encode(&Sha256::digest(identity.text())[..8]);
        Self {
            revision,
            spec: spec.clone(),
            hash,
            is_stopped: false,
        }
    }
}

/// What one resource offers to workloads.
#[derive(Clone)]
pub struct Serving<G> {
    /// The resource's UID, since another resource may come to have its name.
    pub uid: String,
    /// The generation of the spec that this results from, or 0 if there is no result yet.
    pub generation: i64,
    /// The last good revision.
    pub main: Option<Loaded<G>>,
    /// Only a mode can have a canary.
    pub canary: Option<LoadedCanary<G>>,
    /// Why the spec of that generation did not load.
    pub error: Option<String>,
}

impl<G> Default for Serving<G> {
    fn default() -> Self {
        Self {
            uid: String::new(),
            generation: 0,
            main: None,
            canary: None,
            error: None,
        }
    }
}

impl<G> Serving<G> {
    /// Returns the main revision, and then the canary's.
    pub fn revisions(&self) -> impl Iterator<Item = &Loaded<G>> {
        let canary = self.canary.as_ref().map(|canary| &canary.revision);
        self.main.iter().chain(canary)
    }

    /// Returns the name of the main revision, which is empty if there is none.
    pub fn main_name(&self) -> &str {
        self.main.as_ref().map_or("", |main| &main.info.name)
    }

    /// Returns the name of the canary's revision, which is empty if there is none.
    pub fn canary_name(&self) -> &str {
        self.canary.as_ref().map_or("", |canary| &canary.revision.info.name)
    }

    /// Returns the canary's hash, which is empty if there is no canary.
    pub fn canary_hash(&self) -> &str {
        self.canary.as_ref().map_or("", |canary| &canary.hash)
    }
}
