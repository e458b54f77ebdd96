//! Saved revisions: a small ConfigMap that describes each, beside the ones that hold its component.
//!
//! This is stored data, which other versions of the operator read: add only optional fields.

use rayprism_api::job::RayJob;
use rayprism_api::json::Json;
use rayprism_api::mode::SubmissionModeSpec;
use rayprism_api::object::{Kind, Object, ObjectRef, StringMap};
use rayprism_runtime::Digest;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::blob;
use crate::api::{Api, ApiError, Filter, Scope};

pub const LABEL: &str = "rayprism.dev/revision";
const KEY: &str = "revision.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    pub revision: String,
    pub digest: String,
    pub version: String,
    pub config: Json,
    /// The spec that it was first served under, whose limits apply once that SubmissionMode is gone.
    pub spec: SubmissionModeSpec,
    /// Which operator collects it: several may share a namespace, each seeing only its own jobs.
    pub keeper: String,
    /// What seals are made with. Those who write RayJobs cannot read the operator's namespace.
    pub key: String,
}

impl Saved {
    fn location(&self, namespace: &str) -> ObjectRef {
        let keeper = if self.keeper.is_empty() { String::new() } else { format!("-{}", self.keeper) };
        Kind::CONFIG_MAP.named(namespace, &format!("rayprism-revision-{}{keeper}", self.revision))
    }

    fn component_location(&self, namespace: &str) -> ObjectRef {
        let own = self.location(namespace);
        ObjectRef { name: format!("{}-wasm", own.name), ..own }
    }

    /// Proof that `owner`, a SubmissionMode's name or none, gave this revision to this job as that mode.
    pub(super) fn seal(&self, owner: &str, job: &RayJob, mode: &str) -> String {
        let signed = [&self.key, owner, &job.metadata.uid, mode, &self.revision].join("\n");
        format!("{owner}:{}", &Digest::of(signed.as_bytes()).hex()[..24])
    }

    /// Returns the revision as it is saved, which has another key if it was there already.
    pub(super) async fn save(
        &self,
        api: &dyn Api,
        namespace: &str,
        parts: &[(ObjectRef, serde_json::Value)],
    ) -> Result<Self, ApiError> {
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
        let stored = Object::parse(Kind::CONFIG_MAP, stored?.text()).ok();
        stored
            .as_ref()
            .and_then(parse)
            .ok_or_else(|| ApiError { code: 422, message: format!("{target} is not a saved revision") })
    }

    pub(super) fn parts(&self, namespace: &str, component: &[u8]) -> Vec<(ObjectRef, serde_json::Value)> {
        blob::split(&self.component_location(namespace), component)
    }

    pub async fn component(&self, api: &dyn Api, namespace: &str) -> Result<Vec<u8>, String> {
        let component = blob::read(api, &self.component_location(namespace), blob::DEFAULT_KEY, 1 << 30).await?;
        match Digest::of(&component).to_string() == self.digest {
            true => Ok(component),
            false => Err(format!("the saved copy of revision {} is damaged", self.revision)),
        }
    }

    /// The description goes first: a revision that is listed is whole.
    pub(super) async fn delete(&self, api: &dyn Api, namespace: &str) -> Result<(), ApiError> {
        blob::delete(api, &self.location(namespace)).await?;
        blob::delete(api, &self.component_location(namespace)).await
    }
}

/// The name of the SubmissionMode in a seal. It is empty for a default mode.
pub fn owner(seal: &str) -> &str {
    seal.split(':').next().unwrap_or_default()
}

pub async fn list(api: &dyn Api, namespace: &str) -> Result<Vec<Saved>, ApiError> {
    let scope =
        Scope { kind: Kind::CONFIG_MAP, namespace: Some(namespace.to_owned()), filter: Filter::HasLabel(LABEL) };
    Ok(api.list(&scope).await?.iter().filter_map(parse).collect())
}

fn parse(config_map: &Object) -> Option<Saved> {
    let data: StringMap = config_map.field("data");
    serde_json::from_str(data.get(KEY)?).ok()
}
