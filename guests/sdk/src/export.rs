//! Joins a [`Mode`] to the WIT world. Only [`export_mode!`](crate::export_mode) needs this module.
#![allow(missing_docs, unsafe_code, reason = "generated bindings")]

use std::marker::PhantomData;

use self::rayprism::mode::log;
use crate::{Document, Mode, Phase, PlanExtensions};

wit_bindgen::generate!({
    path: "wit",
    world: "mode",
    additional_derives: [PartialEq, Clone],
    pub_export_macro: true,
    export_macro_name: "export_world",
    default_bindings_module: "rayprism_sdk::export",
});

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
        let phase = snapshot.attempt.phase;
        let (snapshot, mut extensions) = (snapshot.into(), PlanExtensions::default());
        let mut plan = M::reconcile(&snapshot).map_err(|error| error.to_string())?;
        M::extend_plan(&snapshot, &mut extensions);
        // The host refuses a move out of these two, and a mode should not have to remember that.
        if matches!(phase, Phase::Complete | Phase::Failed) {
            plan.status.phase = phase;
        }
        Ok(Plan {
            extensions: extensions.to_json(),
            ..plan.into()
        })
    }
}

/// A panic is a bare trap to the host, which quotes the last error that was logged before it.
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| log::write(log::Level::Error, &panic.to_string())));
}
