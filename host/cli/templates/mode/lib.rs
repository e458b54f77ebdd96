//! @NAME@: has the operator submit the job, with the variables in the mode's `config.env` added to it.

use std::collections::BTreeMap;

use rayprism_sdk::builtin::http;
use rayprism_sdk::{Descriptor, Document, Mode, Plan, Result, Snapshot, Violation, config, export_mode};

/// Reads `config.env`, which may be left out.
fn variables(config: &Document) -> Result<BTreeMap<String, String>, Violation> {
    Ok(config::get(config, "env")?.unwrap_or_default())
}

struct ThisMode;

impl Mode for ThisMode {
    fn describe() -> Descriptor {
        Descriptor::new("@NAME@", env!("CARGO_PKG_VERSION"))
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        let mut violations = http::validate(job, config);
        if let Err(violation) = variables(config) {
            violations.push(violation);
        }
        Ok(violations)
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        let mut request = snapshot.request();
        for (name, value) in variables(&snapshot.config)? {
            request.set_env(&name, value);
        }
        http::plan(snapshot, request)
    }
}

export_mode!(ThisMode);
