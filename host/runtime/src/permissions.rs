//! What a mode's guests may do.

use std::time::Duration;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use rayprism_api::mode::LimitsSpec;
use rayprism_api::quantity::Amount;
use rayprism_api::{Kind, SubmissionModeSpec};

const MIB: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Permissions {
    pub limits: Limits,
    pub allowed_kinds: Vec<Kind>,
    pub grace_period: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub memory_bytes: usize,
    /// Fuel stops a guest at a repeatable point, so tests agree with production.
    pub fuel: u64,
    /// A backstop, for work that burns little fuel, such as copying memory.
    pub timeout: Duration,
    pub plan_bytes: usize,
    pub plan_objects: usize,
    pub module_bytes: usize,
    pub compile_timeout: Duration,
}

impl Default for Permissions {
    fn default() -> Self {
        let allowed_kinds = vec![Kind::JOB, Kind::CONFIG_MAP, Kind::SERVICE];
        Self {
            limits: Limits::default(),
            allowed_kinds,
            grace_period: SignedDuration::ZERO,
        }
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

impl From<&SubmissionModeSpec> for Permissions {
    fn from(spec: &SubmissionModeSpec) -> Self {
        Self {
            limits: Limits::from(&spec.limits),
            allowed_kinds: spec
                .allowed_kinds
                .clone()
                .unwrap_or_else(|| Self::default().allowed_kinds),
            grace_period: SignedDuration::from_secs(spec.grace_period_seconds.into()),
        }
    }
}

impl From<&LimitsSpec> for Limits {
    fn from(spec: &LimitsSpec) -> Self {
        let default = Self::default();
        let bytes = |size: &Option<Quantity>, default| {
            size.as_ref()
                .map_or(default, |size| usize::try_from(Amount::of(size).ceil()).unwrap_or(0))
        };
        let count = |number: i32| u64::from(number.unsigned_abs());
        Self {
            memory_bytes: bytes(&spec.memory, default.memory_bytes),
            fuel: spec.fuel.map_or(default.fuel, i64::unsigned_abs),
            timeout: spec
                .timeout_milliseconds
                .map(count)
                .map_or(default.timeout, Duration::from_millis),
            plan_bytes: bytes(&spec.plan_size, default.plan_bytes),
            plan_objects: spec
                .plan_objects
                .map_or(default.plan_objects, |objects| objects.unsigned_abs() as usize),
            module_bytes: bytes(&spec.module_size, default.module_bytes),
            compile_timeout: spec
                .compile_seconds
                .map(count)
                .map_or(default.compile_timeout, Duration::from_secs),
        }
    }
}
