//! The little that is read of a registry's manifests.

use std::collections::BTreeMap;

use serde::Deserialize;

/// An image manifest, which has layers, or an index, which has manifests.
#[derive(Default, Deserialize)]
pub(super) struct Manifest {
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
}

/// What a manifest says of a layer, or an index of a manifest.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub platform: Option<Platform>,
    pub annotations: BTreeMap<String, String>,
}

impl Descriptor {
    /// Says whether it names a platform other than Wasm.
    pub fn is_for_other_platform(&self) -> bool {
        let platform = self.platform.as_ref();
        platform.is_some_and(|platform| !platform.architecture.starts_with("wasm"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Platform {
    pub architecture: String,
}
