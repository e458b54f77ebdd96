//! What the tests need of a mode, be it a component or another process.

use rayprism_api::guest::{Plan, Snapshot};
use rayprism_api::{Json, Violation};

use crate::call::Call;
use crate::revision::Revision;

pub(crate) trait ModeUnderTest {
    fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>>;

    /// Returns only a plan that has passed the plan check.
    fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan>;
}

impl ModeUnderTest for Revision {
    fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>> {
        Revision::call_validate(self, job, config)
    }

    fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan> {
        Revision::call_reconcile(self, snapshot)
    }
}
