//! RustMode: has the operator submit the job, with the variables in the mode's `config.env` added to it.

use rayprism_sdk::builtin::http;
use rayprism_sdk::{Descriptor, Document, Mode, Plan, Result, Snapshot, Violation, export_mode};

struct ThisMode;

impl Mode for ThisMode {
    fn describe() -> Descriptor {
        Descriptor::new("RustMode", env!("CARGO_PKG_VERSION"))
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        Ok(http::validate(job, config))
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        let mut request = snapshot.request();
        for (name, value) in snapshot.config.at("/env").as_object().into_iter().flatten() {
            request.set_env(name, value.as_str().ok_or(format!("config.env.{name} must be a string"))?);
        }
        http::plan(snapshot, request)
    }
}

export_mode!(ThisMode);
