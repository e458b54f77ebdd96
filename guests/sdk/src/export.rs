//! Joins a [`Mode`] to the WIT world. Only [`export_mode!`](crate::export_mode) needs this module.
#![allow(missing_docs, reason = "hidden from the documentation")]

use std::marker::PhantomData;

use crate::bindings::rayprism::mode::log;
use crate::bindings::rayprism::mode::types::Phase;
pub use crate::bindings::*;
use crate::document::Document;
use crate::mode::Mode;
use crate::plan_extensions::PlanExtensions;
use crate::state;

/// Makes a type that implements [`Mode`] the component's entry point. Use it once in a crate.
#[macro_export]
macro_rules! export_mode {
    ($mode:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            type Exported = $crate::export::Adapter<$mode>;
    $crate::export::export_world!(Exported with_types_in $crate::export);
        };
    };
}

/// Implements the WIT world with the mode `M`.
pub struct Adapter<M>(PhantomData<M>);

impl<M: Mode> Guest for Adapter<M> {
    fn describe() -> Descriptor {
        report_panics();
        M::describe()
    }

    fn validate(job: Json, config: Json) -> Result<Vec<Violation>, String> {
        report_panics();
        M::validate(&Document::new(job), &Document::new(config)).map_err(|error| error.to_string())
    }

    fn reconcile(snapshot: Snapshot) -> Result<Plan, String> {
        report_panics();
        let snapshot = crate::snapshot::Snapshot::from(snapshot);
        let mut extensions = PlanExtensions::default();
        let mut plan = M::reconcile_extended(&snapshot, &mut extensions).map_err(|error| error.to_string())?;
        M::extend_plan(&snapshot, &mut extensions);

        // The host allows no move out of a final phase, and a mode should not have to remember that.
        if matches!(snapshot.attempt.phase, Phase::Complete | Phase::Failed) {
            plan.status.phase = snapshot.attempt.phase;
        }
        let mut answer = Plan::from(plan);
        answer.extensions = serde_json::to_string(&extensions).map_err(|error| error.to_string())?;
        answer.state = state::join(answer.state, snapshot.remembered, extensions.remembered);
        Ok(answer)
    }
}

/// Installs a hook that logs each panic. A panic is a bare trap to the host, which quotes the last error that was
/// logged before it.
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| log::write(log::Level::Error, &panic.to_string())));
}
