//! Saved revisions: a small ConfigMap that describes each, beside the ones that hold its component.
//!
//! This is stored data, which other versions of the operator read: add only optional fields.

use data_encoding::HEXLOWER;
use hmac::{Hmac, KeyInit, Mac};
use rayprism_api::{AttemptRecord, Json, Kind, Object, ObjectRef, StringMap, SubmissionModeSpec};
use rayprism_runtime::{Digest, Role};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::Sha256;

use super::blob::{self, FetchError, Part};
use super::signature::Signature;
use crate::kube::{Api, ApiError, Filter, Scope};

pub const LABEL: &str = "rayprism.dev/revision";
const SEAL_BYTES: usize = 16;
const KEY: &str = "revision.json";
/// For a policy's component too.
const COMPONENT_KEY: &str = "mode.wasm";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    pub revision: String,
    pub digest: String,
    pub version: String,
    /// The name that its guest reports.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub guest: String,
    /// Set if it was built into the operator that saved it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub builtin: String,
    /// The RayPolicy that it belongs to. It is empty for a mode's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub policy: String,
    pub config: Json,
    /// The spec that it was first served under, whose limits apply once that SubmissionMode is gone.
    pub spec: SubmissionModeSpec,
    /// Which operator collects it: several may share a namespace, each seeing only its own jobs.
    #[serde(rename = "keeper")]
    pub scope: String,
    /// Earlier releases did not record this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saver: Option<Saver>,
    /// What seals are made with. Those who write RayJobs cannot read the operator's namespace.
    pub key: String,
}

/// The settings of the operator that saved a revision, by which a later one can tell that it has taken its place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Saver {
    /// These are the namespaces that it watched. The list is empty for all.
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_namespace: Option<String>,
}

impl Saved {
    fn location(&self, namespace: &str) -> ObjectRef {
        let scope = if self.scope.is_empty() {
            String::new()
        } else {
            format!("-{}", self.scope)
        };
        Kind::CONFIG_MAP.named(namespace, &format!("rayprism-revision-{}{scope}", self.revision))
    }

    fn component_location(&self, namespace: &str) -> ObjectRef {
        let own = self.location(namespace);
        ObjectRef {
            name: format!("{}-wasm", own.name),
            ..own
        }
    }

    /// Apart from the rest, which cannot change, since a revision may be signed after it was saved.
    fn signature_location(&self, namespace: &str) -> ObjectRef {
        let own = self.location(namespace);
        ObjectRef {
            name: format!("{}-signature", own.name),
            ..own
        }
    }

    pub fn role(&self) -> Role {
        if self.policy.is_empty() {
            Role::Mode
        } else {
            Role::Policy
        }
    }

    /// Proof that `owner`, a SubmissionMode's name or none, gave this revision to the job of that UID as that mode.
    pub fn seal(&self, owner: &str, uid: &str, mode: &str) -> String {
        format!(
            "{owner}:{}",
            HEXLOWER.encode(&self.mac(owner, uid, mode).finalize().into_bytes()[..SEAL_BYTES])
        )
    }

    /// Whether the record of the job of that UID has a seal from this revision.
    pub fn has_sealed(&self, uid: &str, record: &AttemptRecord) -> bool {
        let (Some((owner, tag)), mode) = (record.seal.split_once(':'), &record.mode) else {
            return false;
        };
        let is_valid =
            |tag: Vec<u8>| tag.len() == SEAL_BYTES && self.mac(owner, uid, mode).verify_truncated_left(&tag).is_ok();
        // Format version 1 has a plain hash of the key and the same fields.
        let released = || Digest::of([&self.key, owner, uid, mode, &self.revision].join("\n").as_bytes());
        record.revision == self.revision
            && (HEXLOWER.decode(tag.as_bytes()).is_ok_and(is_valid) || released().hex()[..24] == *tag)
    }

    fn mac(&self, owner: &str, uid: &str, mode: &str) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(self.key.as_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update([owner, uid, mode, &self.revision].join("\n"))
    }

    /// Returns the revision as it is saved, which has another key if it was there already.
    pub(super) async fn save(&self, api: &dyn Api, namespace: &str, parts: &[Part]) -> Result<Self, ApiError> {
        blob::write(api, parts).await?;
        let target = self.location(namespace);
        let body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": target.name, "namespace": namespace, "labels": {LABEL: self.revision}},
            "immutable": true,
            "data": {KEY: Json::of(self).text()},
        });
        let stored = match api.create(&target, &body).await {
            Err(error) if error.code == 409 => api.get(&target).await,
            created => created,
        };
        let stored = Object::parse(Kind::CONFIG_MAP, stored?.text())
            .ok()
            .as_ref()
            .and_then(parse);
        stored.ok_or_else(|| ApiError {
            code: 422,
            message: format!("{target} is not a saved revision"),
        })
    }

    pub(super) fn parts(&self, namespace: &str, component: &[u8]) -> Vec<Part> {
        blob::split(&self.component_location(namespace), COMPONENT_KEY, component, None)
    }

    /// The one that it was last verified by, if any.
    pub async fn signatures(&self, api: &dyn Api, namespace: &str) -> Result<Vec<Signature>, FetchError> {
        blob::signatures(api, &self.signature_location(namespace), COMPONENT_KEY).await
    }

    pub(super) async fn save_signature(
        &self,
        api: &dyn Api,
        namespace: &str,
        signature: &Signature,
    ) -> Result<(), ApiError> {
        let target = self.signature_location(namespace);
        if self
            .signatures(api, namespace)
            .await
            .is_ok_and(|saved| saved.contains(signature))
        {
            return Ok(());
        }
        blob::delete(api, &target).await?;
        blob::write(api, &blob::split(&target, COMPONENT_KEY, &[], Some(signature))).await
    }

    pub async fn component(&self, api: &dyn Api, namespace: &str) -> Result<Vec<u8>, FetchError> {
        let component = blob::read(api, &self.component_location(namespace), COMPONENT_KEY, 1 << 30).await?;
        match Digest::of(&component).to_string() == self.digest {
            true => Ok(component),
            false => Err(FetchError::Unusable(format!(
                "the saved copy of revision {} is damaged",
                self.revision
            ))),
        }
    }

    /// The description goes first: a revision that is listed is whole.
    pub(super) async fn delete(&self, api: &dyn Api, namespace: &str) -> Result<(), ApiError> {
        blob::delete(api, &self.location(namespace)).await?;
        blob::delete(api, &self.signature_location(namespace)).await?;
        blob::delete(api, &self.component_location(namespace)).await
    }
}

pub async fn list(api: &dyn Api, namespace: &str) -> Result<Vec<Saved>, ApiError> {
    let scope = Scope {
        kind: Kind::CONFIG_MAP,
        namespace: Some(namespace.to_owned()),
        filter: Filter::HasLabel(LABEL),
    };
    Ok(api.list(&scope).await?.iter().filter_map(parse).collect())
}

fn parse(config_map: &Object) -> Option<Saved> {
    let data: StringMap = config_map.field("data");
    serde_json::from_str(data.get(KEY)?).ok()
}

pub(crate) fn random_key() -> [u8; 32] {
    let mut key = [0; 32];
    getrandom::fill(&mut key).expect("the operating system has no source of randomness");
    key
}
