//! Saved revisions: a small ConfigMap that describes each, beside the ones that hold its component.
//!
//! This is stored data, which other versions of the operator read: add only optional fields.

use data_encoding::HEXLOWER;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use rayprism_api::{AttemptRecord, Json, Kind, Object, ObjectRef, StringMap, SubmissionModeSpec};
use rayprism_runtime::{Digest, Role};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::Sha256;

use super::blob::{self, Part};
use super::error::FetchError;
use super::signature::Signature;
use crate::kube::{Api, ApiError, Filter, Scope};

/// The ConfigMap that describes a revision has this label, with the revision's name.
pub const LABEL: &str = "rayprism.dev/revision";
const DESCRIPTION_KEY: &str = "revision.json";
/// A policy's component has this key too.
const COMPONENT_KEY: &str = "mode.wasm";
const MAX_COMPONENT_BYTES: usize = 1 << 30;
const SEAL_BYTES: usize = 16;

/// The description of one operator's copy of a revision.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    /// The revision's name.
    pub revision: String,
    /// The component's digest.
    pub digest: String,
    /// The version that its guest reports.
    pub version: String,
    /// The name that its guest reports.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub guest: String,
    /// The name under which it was built into the operator that saved it, if it was.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub builtin: String,
    /// The RayPolicy that it belongs to. This is empty for a mode's revision.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub policy: String,
    pub config: Json,
    /// The spec that it was first served under, whose limits apply once that SubmissionMode is gone.
    pub spec: SubmissionModeSpec,
    /// For how long its guest asks to be called after an attempt's end, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_grace_seconds: Option<u32>,
    /// This says which operator collects it. Several may share a namespace, each seeing only its own jobs.
    #[serde(rename = "keeper")]
    pub scope: String,
    /// A copy from an earlier release does not have this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saver: Option<Saver>,
    /// When it was saved. A copy of format version 1 or 2 does not have this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_at: Option<Timestamp>,
    /// Seals are made with this key. Those who write RayJobs cannot read the operator's namespace.
    pub key: String,
}

/// The settings of the operator that saved a revision, by which a later one can tell that it has taken its place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Saver {
    /// These are the namespaces that it watched. The list is empty for all.
    pub namespaces: Vec<String>,
    /// This is `None` if it ran without an election.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_namespace: Option<String>,
}

/// What tells one saved copy from all others.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CopyId {
    revision: String,
    scope: String,
}

impl Saved {
    pub(super) fn id(&self) -> CopyId {
        CopyId {
            revision: self.revision.clone(),
            scope: self.scope.clone(),
        }
    }

    pub fn role(&self) -> Role {
        if self.policy.is_empty() {
            Role::Mode
        } else {
            Role::Policy
        }
    }
}

/// A job's author can write its attempt record. A *seal* in the record shows that the operator chose the revision.
impl Saved {
    /// Returns the seal `<owner>:<tag>`, which proves that `owner` gave this revision to the job `uid` as its `mode`.
    /// The owner is a SubmissionMode's name, or empty for a default mode.
    pub fn seal(&self, owner: &str, uid: &str, mode: &str) -> String {
        format!("{owner}:{}", tag_of(self.mac(&[owner, uid, mode, &self.revision])))
    }

    /// Says whether `record` is pinned to this revision, with a seal that this copy's key has made for the job `uid`.
    pub fn has_sealed(&self, uid: &str, record: &AttemptRecord) -> bool {
        if record.revision != self.revision {
            return false;
        }
        let Some((owner, tag)) = record.seal.split_once(':') else {
            return false;
        };
        let mac = self.mac(&[owner, uid, &record.mode, &self.revision]);
        is_tag_of(mac, tag) || tag == self.version_1_tag(owner, uid, &record.mode)
    }

    /// Returns proof of what the policies have set in `record`, for the attempt that the job `uid` began at `started`.
    pub(super) fn admission_seal(&self, uid: &str, started: Timestamp, record: &AttemptRecord) -> String {
        tag_of(self.admission_mac(uid, started, record))
    }

    pub(super) fn has_sealed_admission(&self, uid: &str, started: Timestamp, record: &AttemptRecord) -> bool {
        is_tag_of(self.admission_mac(uid, started, record), &record.admission_seal)
    }

    /// Returns the MAC of the job's UID, the attempt's start time, and the job's lifecycle both as its author wrote it
    /// and as the policies left it.
    ///
    /// The start time is in the job's status, which its author cannot write. So no seal serves for another attempt.
    fn admission_mac(&self, uid: &str, started: Timestamp, record: &AttemptRecord) -> Hmac<Sha256> {
        let lifecycles = record
            .admitted
            .as_ref()
            .map(|admitted| (admitted.authored, admitted.effective));
        self.mac(&[uid, &started.to_string(), Json::of(&lifecycles).text()])
    }

    fn mac(&self, fields: &[&str]) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(self.key.as_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update(fields.join("\n"))
    }

    /// Returns the tag that a record of format version 1 has: a plain hash of the key and the fields of `seal`.
    fn version_1_tag(&self, owner: &str, uid: &str, mode: &str) -> String {
        let fields = [&self.key, owner, uid, mode, &self.revision].join("\n");
        Digest::of(fields.as_bytes()).hex()[..24].to_owned()
    }
}

fn tag_of(mac: Hmac<Sha256>) -> String {
    HEXLOWER.encode(&mac.finalize().into_bytes()[..SEAL_BYTES])
}

/// Says whether `tag` is what `tag_of` gives for `mac`. The comparison takes constant time.
fn is_tag_of(mac: Hmac<Sha256>, tag: &str) -> bool {
    let bytes = HEXLOWER.decode(tag.as_bytes()).unwrap_or_default();
    bytes.len() == SEAL_BYTES && mac.verify_truncated_left(&bytes).is_ok()
}

/// In each of these, `namespace` is the operator's own.
impl Saved {
    fn config_map(&self, namespace: &str, suffix: &str) -> ObjectRef {
        let Self { revision, scope, .. } = self;
        let name = if scope.is_empty() {
            format!("rayprism-revision-{revision}{suffix}")
        } else {
            format!("rayprism-revision-{revision}-{scope}{suffix}")
        };
        Kind::CONFIG_MAP.named(namespace, &name)
    }

    fn description_location(&self, namespace: &str) -> ObjectRef {
        self.config_map(namespace, "")
    }

    fn component_location(&self, namespace: &str) -> ObjectRef {
        self.config_map(namespace, "-wasm")
    }

    /// A revision may be signed after it is saved, so the signature is kept apart from the rest, which cannot change.
    fn signature_location(&self, namespace: &str) -> ObjectRef {
        self.config_map(namespace, "-signature")
    }

    /// Compresses the component into the ConfigMaps that [`Self::save`] takes.
    pub(super) fn parts(&self, namespace: &str, component: &[u8]) -> Vec<Part> {
        blob::split(&self.component_location(namespace), COMPONENT_KEY, component, None)
    }

    /// Creates the component's `parts`, and then this description. Returns the description as it is stored. If one was
    /// there already, that one is returned, and its `key` is not this one's.
    pub(super) async fn save(&self, api: &dyn Api, namespace: &str, parts: &[Part]) -> Result<Self, ApiError> {
        blob::write(api, parts).await?;
        let target = self.description_location(namespace);
        let body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": target.name, "namespace": namespace, "labels": {LABEL: self.revision}},
            "immutable": true,
            "data": {DESCRIPTION_KEY: Json::of(self).text()},
        });
        let stored = match api.create(&target, &body).await {
            Err(error) if error.code == 409 => api.get(&target).await?,
            created => created?,
        };
        if let Ok(config_map) = Object::parse(Kind::CONFIG_MAP, stored.text())
            && let Some(description) = parse(&config_map)
        {
            return Ok(description);
        }
        Err(ApiError {
            code: 422,
            message: format!("{target} is not a saved revision"),
        })
    }

    /// Reads the component, and checks its digest.
    pub async fn component(&self, api: &dyn Api, namespace: &str) -> Result<Vec<u8>, FetchError> {
        let first = self.component_location(namespace);
        let component = blob::read(api, &first, COMPONENT_KEY, MAX_COMPONENT_BYTES).await?;
        if Digest::of(&component).to_string() != self.digest {
            let message = format!("the saved copy of revision {} is damaged", self.revision);
            return Err(FetchError::Unusable(message));
        }
        Ok(component)
    }

    /// Reads the signature that the component was last verified by, if it has one.
    pub async fn signatures(&self, api: &dyn Api, namespace: &str) -> Result<Vec<Signature>, FetchError> {
        blob::signatures(api, &self.signature_location(namespace), COMPONENT_KEY).await
    }

    /// Replaces the saved signature, unless it is this one.
    pub(super) async fn save_signature(
        &self,
        api: &dyn Api,
        namespace: &str,
        signature: &Signature,
    ) -> Result<(), ApiError> {
        let saved = self.signatures(api, namespace).await.unwrap_or_default();
        if saved.contains(signature) {
            return Ok(());
        }
        // The ConfigMap is immutable. It has the form of an empty component with a signature beside it.
        let target = self.signature_location(namespace);
        blob::delete(api, &target).await?;
        blob::write(api, &blob::split(&target, COMPONENT_KEY, &[], Some(signature))).await
    }

    /// Deletes the copy. The description goes first, so that a revision which is listed is whole.
    pub(super) async fn delete(&self, api: &dyn Api, namespace: &str) -> Result<(), ApiError> {
        blob::delete(api, &self.description_location(namespace)).await?;
        blob::delete(api, &self.signature_location(namespace)).await?;
        blob::delete(api, &self.component_location(namespace)).await
    }
}

/// Reads the descriptions of all copies that are saved in a namespace.
pub async fn list(api: &dyn Api, namespace: &str) -> Result<Vec<Saved>, ApiError> {
    let scope = Scope {
        kind: Kind::CONFIG_MAP,
        namespace: Some(namespace.to_owned()),
        filter: Filter::HasLabel(LABEL),
    };
    let config_maps = api.list(&scope).await?;
    Ok(config_maps.iter().filter_map(parse).collect())
}

fn parse(config_map: &Object) -> Option<Saved> {
    let data: StringMap = config_map.field("data");
    serde_json::from_str(data.get(DESCRIPTION_KEY)?).ok()
}

pub(crate) fn random_key() -> [u8; 32] {
    let mut key = [0; 32];
    getrandom::fill(&mut key).expect("the operating system has no source of randomness");
    key
}
