//! Playing a scenario with the mode that is being tested.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use jiff::SignedDuration;
use parking_lot::Mutex;
use rayprism_api::guest::{Descriptor, Fault, Guest, Plan, Snapshot};
use rayprism_api::supervision::Grants;
use rayprism_api::{AttemptRecord, Json, Kind, RayJob, SubmissionModeSpec, Violation};
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::scenario::{Guests, Scenario, UnderTest, play};

use super::guest::{ModeUnderTest, permissions_under};
use crate::call::{Call, Usage};
use crate::harness::builtins::Builtins;
use crate::harness::report::{TestResult, keep_costliest};
use crate::harness::scenario::{check_none, other_policies, result};
use crate::permissions::Permissions;

const DEFAULT_NAME: &str = "UnderTest";

/// Plays the scenario. `under` has the mode's permissions, and its config unless the scenario has one. The
/// error says why the scenario cannot be played at all.
pub(super) fn run(
    path: &Path,
    scenario: &Scenario,
    guest: &dyn ModeUnderTest,
    under: Option<&SubmissionModeSpec>,
    builtins: &Builtins,
) -> Result<TestResult, Box<dyn Error>> {
    if !scenario.policy.is_empty() {
        return Err("policy: only a policy's scenario has this key".into());
    }
    let permissions = permissions_under(under, guest.descriptor());
    check_none(&permissions.grants().violations(&guest.descriptor().extensions.needs))?;
    let config = scenario.config.as_ref().or(under.map(|spec| &spec.config));
    let configured = Arc::new(Configured {
        guest: guest.with_permissions(permissions.clone()),
        config: config.map(Json::of).unwrap_or_default(),
        permissions,
        usage: Mutex::default(),
    });

    let name = scenario.name.as_deref().unwrap_or(DEFAULT_NAME);
    let guests = Guests {
        modes: &AllModes {
            name,
            under_test: configured.clone(),
            builtins,
        },
        policies: other_policies(scenario, builtins)?,
        under_test: UnderTest::Mode(name),
    };
    let played = play(scenario, &guests);
    let usage = configured.usage.lock().clone();
    Ok(result(path, played, usage))
}

/// The mode under test with one scenario's config.
struct Configured {
    guest: Arc<dyn ModeUnderTest>,
    config: Json,
    permissions: Permissions,
    /// The usage of the call that failed, or else of the costliest.
    usage: Mutex<Usage>,
}

impl Configured {
    fn measured<T>(&self, call: Call<T>) -> Result<T, Fault> {
        keep_costliest(&mut self.usage.lock(), &call.usage, call.result.is_err());
        call.result
    }
}

impl Guest for Configured {
    fn revision(&self) -> &str {
        "test"
    }

    fn descriptor(&self) -> &Descriptor {
        self.guest.descriptor()
    }

    fn config(&self) -> &Json {
        &self.config
    }

    fn kinds(&self) -> Vec<Kind> {
        self.permissions.kinds_of(self.descriptor())
    }

    fn grants(&self) -> Grants<'_> {
        self.permissions.grants()
    }

    fn grace_period(&self) -> SignedDuration {
        self.permissions.grace_period_of(self.descriptor())
    }

    fn validate(&self, job: &Json) -> Result<Vec<Violation>, Fault> {
        self.measured(self.guest.call_validate(job, &self.config))
    }

    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault> {
        self.measured(self.guest.call_reconcile(snapshot))
    }
}

/// The built-in modes, and the one under test, which takes the place of any that has its name.
struct AllModes<'a> {
    name: &'a str,
    under_test: Arc<Configured>,
    builtins: &'a dyn Modes,
}

impl Modes for AllModes<'_> {
    fn current(&self, job: &RayJob, mode: &str) -> Resolution {
        if mode != self.name {
            let mut resolution = self.builtins.current(job, mode);
            if let Resolution::Unknown { known } = &mut resolution {
                known.push(self.name.to_owned());
            }
            return resolution;
        }
        Resolution::Ready {
            guest: self.under_test.clone(),
            seal: String::new(),
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}
