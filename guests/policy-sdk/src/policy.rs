//! What a policy's author declares: a name, a version, its functions, and what they need of the host.

use crate::actions::Actions;
use crate::declarations::{Declarations, Kind, Part, Workload};
use crate::lookup::Lookup;
use crate::patch::Patch;
use crate::subject::Subject;
use crate::view::View;
use crate::violation::Violation;

/// Any error will do. It counts as a fault of the policy, and its `failurePolicy` says what becomes of the workload.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

type CheckConfig<Config> = fn(&Config) -> Vec<Violation>;
type Mutate<Config> = fn(&Subject, &Config, &mut Patch) -> Result<()>;
type Validate<Config> = fn(&Subject, &Config) -> Result<Vec<Violation>>;
type ValidationLookups<Config> = fn(&Subject, &Config) -> Result<Vec<Lookup>>;
type Supervise<Config> = fn(&View, &Config, &mut Actions) -> Result<()>;

/// A policy's name, its version and its functions.
pub struct Policy<Config> {
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
    pub(crate) check_config: Option<CheckConfig<Config>>,
    pub(crate) mutate: Option<Mutate<Config>>,
    pub(crate) validate: Option<Validate<Config>>,
    pub(crate) validation_lookups: Option<ValidationLookups<Config>>,
    pub(crate) supervise: Option<Supervise<Config>>,
    pub(crate) declarations: Declarations,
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
            validation_lookups: None,
            supervise: None,
            declarations: Declarations::default(),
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

    /// Sets the function that says which objects `validate` needs. It gets them from [`Subject::found`].
    ///
    /// Declare their kinds with [`looks_up`](Self::looks_up).
    pub fn validation_lookups(mut self, lookups: ValidationLookups<Config>) -> Self {
        self.validation_lookups = Some(lookups);
        self.declarations.validates_with_lookups = true;
        self.declarations.requires.push("validationLookups");
        self
    }

    /// Sets the function that says what should become of a workload of one of these kinds, whenever its view changes.
    pub fn supervise(mut self, kinds: &[Workload], supervise: Supervise<Config>) -> Self {
        self.supervise = Some(supervise);
        self.declarations.supervises = kinds.to_vec();
        self.declarations.requires.push("supervise");
        self
    }

    /// Asks for optional parts of the [`View`].
    pub fn reads(mut self, parts: &[Part]) -> Self {
        self.declarations.reads.extend(parts);
        self
    }

    /// Declares a kind that the policy looks up. The admin grants it in `spec.readableKinds`.
    pub fn looks_up(mut self, api_version: &'static str, kind: &'static str) -> Self {
        self.declarations.looks_up.push(Kind { api_version, kind });
        self
    }

    /// Declares a kind that the supervisor creates. The admin grants it in `spec.allowedKinds`.
    pub fn creates(mut self, api_version: &'static str, kind: &'static str) -> Self {
        self.declarations.creates.push(Kind { api_version, kind });
        self
    }

    /// Declares an endpoint that the supervisor calls. The admin gives its URL in `spec.endpoints`.
    pub fn calls(mut self, endpoint: &'static str) -> Self {
        self.declarations.calls.push(endpoint);
        self
    }
}

#[test]
fn a_policy_requires_only_what_it_uses() {
    use serde_json::json;
    let plain = Policy::<()>::new("Plain", "1").validate(|_, _| Ok(Vec::new()));
    assert_eq!(json!(plain.declarations), json!({}));

    let supervisor = plain
        .supervise(&[Workload::RayJob], |_, _, _| Ok(()))
        .reads(&[Part::Pods]);
    let expected = json!({"requires": ["supervise"], "supervises": ["RayJob"], "reads": ["pods"]});
    assert_eq!(json!(supervisor.declarations), expected);

    let looking = Policy::<()>::new("Looking", "1").validation_lookups(|_, _| Ok(Vec::new()));
    let expected = json!({"requires": ["validationLookups"], "validatesWithLookups": true});
    assert_eq!(json!(looking.declarations), expected);
}
