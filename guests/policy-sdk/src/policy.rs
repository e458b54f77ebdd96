//! What a policy's author declares: a name, a version and up to three functions.

use crate::patch::Patch;
use crate::subject::Subject;
use crate::violation::Violation;

/// Any error will do. It counts as a fault of the policy, and its `failurePolicy` says what becomes of the workload.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

type CheckConfig<Config> = fn(&Config) -> Vec<Violation>;
type Mutate<Config> = fn(&Subject, &Config, &mut Patch) -> Result<()>;
type Validate<Config> = fn(&Subject, &Config) -> Result<Vec<Violation>>;

/// A policy's name, its version and its functions.
pub struct Policy<Config> {
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
    pub(crate) check_config: Option<CheckConfig<Config>>,
    pub(crate) mutate: Option<Mutate<Config>>,
    pub(crate) validate: Option<Validate<Config>>,
}

impl<Config> Policy<Config> {
    /// Starts a policy that does nothing yet.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self {
            name,
            version,
            check_config: None,
            mutate: None,
            validate: None,
        }
    }

    /// Sets the function that checks the config beyond its type. The fields of its violations begin with `config`.
    pub fn check_config(mut self, check_config: CheckConfig<Config>) -> Self {
        self.check_config = Some(check_config);
        self
    }

    /// Sets the function that changes what is created for a workload. Run on its own result, it must change nothing.
    pub fn mutate(mut self, mutate: Mutate<Config>) -> Self {
        self.mutate = Some(mutate);
        self
    }

    /// Sets the function that says what is wrong with a workload, once every policy has mutated it.
    pub fn validate(mut self, validate: Validate<Config>) -> Self {
        self.validate = Some(validate);
        self
    }
}
