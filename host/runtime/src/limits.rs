//! How much a guest may use.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use rayprism_api::guest::Fault;
use rayprism_api::mode::LimitsSpec;
use rayprism_api::quantity::Amount;

const MIB: usize = 1 << 20;

/// The `limits` of a SubmissionMode or a RayPolicy, with the defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The size of all of a call's memories together.
    pub memory_bytes: usize,
    /// The work of one call. Fuel stops a guest at a repeatable point, so tests agree with production.
    pub fuel: u64,
    /// The time of one call. It is a backstop for work that burns little fuel, such as copying memory.
    pub timeout: Duration,
    /// The size of a mode's plan, or of a policy's patch.
    pub plan_bytes: usize,
    /// The number of a plan's objects, or of a policy's violations.
    pub plan_objects: usize,
    /// The size of the component.
    pub module_bytes: usize,
    pub compile_timeout: Duration,
}

impl Limits {
    /// Returns the fault of a guest whose answer is larger than `plan_bytes`.
    pub(crate) fn answer_too_large(&self) -> Fault {
        let limit = self.plan_bytes;
        Fault::OverLimit(format!("its answer is too large (limits.planSize is {limit})"))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 64 * MIB,
            fuel: 1_000_000_000,
            timeout: Duration::from_secs(2),
            plan_bytes: 4 * MIB,
            plan_objects: 64,
            module_bytes: 64 * MIB,
            compile_timeout: Duration::from_secs(120),
        }
    }
}

impl From<&LimitsSpec> for Limits {
    fn from(spec: &LimitsSpec) -> Self {
        let mut limits = Self::default();
        if let Some(size) = &spec.memory {
            limits.memory_bytes = bytes(size);
        }
        if let Some(fuel) = spec.fuel {
            limits.fuel = fuel.unsigned_abs();
        }
        if let Some(millis) = spec.timeout_milliseconds {
            limits.timeout = Duration::from_millis(millis.unsigned_abs().into());
        }
        if let Some(size) = &spec.plan_size {
            limits.plan_bytes = bytes(size);
        }
        if let Some(count) = spec.plan_objects {
            limits.plan_objects = count.unsigned_abs() as usize;
        }
        if let Some(size) = &spec.module_size {
            limits.module_bytes = bytes(size);
        }
        if let Some(seconds) = spec.compile_seconds {
            limits.compile_timeout = Duration::from_secs(seconds.unsigned_abs().into());
        }
        limits
    }
}

/// Converts a quantity to bytes, rounding up. One that does not fit a `usize` becomes 0, and so allows nothing.
fn bytes(size: &Quantity) -> usize {
    usize::try_from(Amount::of(size).ceil()).unwrap_or(0)
}
