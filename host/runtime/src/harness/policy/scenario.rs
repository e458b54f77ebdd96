//! Playing a scenario with the policy that is being tested.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::guest::Fault;
use rayprism_api::policy::{Answer, PolicyDescriptor, PolicyGuest, Subject};
use rayprism_api::supervision::{Actions, Lookup, View};
use rayprism_api::{Json, Violation};
use rayprism_core::scenario::{Failure, Guests, Scenario, UnderTest, play};

use super::supervisor_conformance::ShownViews;
use super::tester::Configured;
use crate::harness::builtins::Builtins;
use crate::harness::report::TestResult;
use crate::harness::scenario::{check_none, in_force, other_policies, policy_spec, result};

const DEFAULT_NAME: &str = "under-test";
/// The conformance rules vary at most this many of a scenario's views.
const MAX_VIEWS: usize = 32;

/// Plays the scenario, and returns its result with a sample of the views that the guest has answered. The error says
/// why the scenario cannot be played at all.
pub(super) fn run(
    path: &Path,
    scenario: &Scenario,
    configure: &dyn Fn(&Json) -> Configured,
    builtins: &Builtins,
) -> Result<(TestResult, ShownViews), Box<dyn Error>> {
    if let Some(key) = ["config", "limits"]
        .iter()
        .find(|key| scenario.policy.contains_key(**key))
    {
        return Err(format!("policy.{key}: cannot be set here").into());
    }
    let spec = policy_spec(&scenario.policy).map_err(|violation| format!("policy: {violation}"))?;
    let configured = configure(&scenario.config.as_ref().map(Json::of).unwrap_or_default());
    let recorder = Arc::new(Recorder {
        guest: configured.guest.clone(),
        views: Mutex::default(),
    });

    let name = scenario.name.as_deref().unwrap_or(DEFAULT_NAME);
    let mut policies = other_policies(scenario, builtins)?;
    if policies.iter().any(|other| other.name == name) {
        return Err(format!("policies: {name} is the name of the policy under test").into());
    }
    policies.push(in_force(name, spec, recorder.clone())?);
    let guests = Guests {
        modes: builtins,
        policies,
        under_test: UnderTest::Policy(name),
    };
    let played = check_config(&configured).and_then(|()| play(scenario, &guests));

    let result = result(path, played, configured.take_usage());
    let views = std::mem::take(&mut *recorder.views.lock()).into_values().collect();
    Ok((result, ShownViews { configured, views }))
}

/// The operator does not load a policy whose guest rejects its config.
fn check_config(configured: &Configured) -> Result<(), Failure> {
    let checked = match &configured.config_violations {
        Ok(violations) => check_none(violations),
        Err(fault) => Err(fault.to_string()),
    };
    checked.map_err(|problem| Failure {
        place: "its config".to_owned(),
        problem,
        timeline: Vec::new(),
    })
}

/// Passes each call on to a guest, and keeps the first view of each shape that it answers.
struct Recorder {
    guest: Arc<dyn PolicyGuest>,
    views: Mutex<BTreeMap<Shape, View>>,
}

/// A view's phase, and the keys that it has.
type Shape = (String, Vec<String>);

fn shape_of(view: &View) -> Shape {
    let parts: BTreeMap<String, Json> = Json::of(view).parse("view").unwrap_or_default();
    (view.phase.clone(), parts.into_keys().collect())
}

impl PolicyGuest for Recorder {
    fn revision(&self) -> &str {
        self.guest.revision()
    }

    fn descriptor(&self) -> &PolicyDescriptor {
        self.guest.descriptor()
    }

    fn mutate(&self, subject: &Subject) -> Result<Answer<Json>, Fault> {
        self.guest.mutate(subject)
    }

    fn validate(&self, subject: &Subject) -> Result<Answer<Vec<Violation>>, Fault> {
        self.guest.validate(subject)
    }

    fn validation_lookups(&self, subject: &Subject) -> Result<Vec<Lookup>, Fault> {
        self.guest.validation_lookups(subject)
    }

    fn supervise(&self, view: &View) -> Result<Actions, Fault> {
        let actions = self.guest.supervise(view)?;
        let mut views = self.views.lock();
        if views.len() < MAX_VIEWS {
            views.entry(shape_of(view)).or_insert_with(|| view.clone());
        }
        Ok(actions)
    }
}
