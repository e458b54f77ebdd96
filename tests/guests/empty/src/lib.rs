//! A mode that does nothing, against which the benchmark measures a call.
//!
//! It implements the WIT world directly, so that nothing of the SDK runs.

use rayprism_sdk::export::Guest;
use rayprism_sdk::export::rayprism::mode::types::{Plan, Snapshot};
use rayprism_sdk::{Descriptor, Violation};

struct Empty;

impl Guest for Empty {
    fn describe() -> Descriptor {
        Descriptor::new("EmptyMode", "1")
    }

    fn validate(_job: String, _config: String) -> Result<Vec<Violation>, String> {
        Ok(Vec::new())
    }

    fn reconcile(_snapshot: Snapshot) -> Result<Plan, String> {
        Err("it has no plan".to_owned())
    }
}

#[allow(unsafe_code)]
const _: () = {
    rayprism_sdk::export::export_world!(Empty with_types_in rayprism_sdk::export);
};
