//! Advises on a mode that plans a kind which its SubmissionMode does not allow. That is no fault of the guest's.

use rayprism_core::{Cause, CauseKind};

use crate::guest::grants::parse_kind;

/// The plan check gives this refusal no kind of cause of its own, so a test holds these words to the check's.
const REFUSAL: &str = " is not among the mode's allowedKinds";

/// Returns the remedy, if that is why the mode's plan was refused.
pub fn advice(cause: &Cause) -> Option<String> {
    if cause.kind != CauseKind::ModeFault {
        return None;
    }
    let (_object, kind) = cause.message.strip_suffix(REFUSAL)?.rsplit_once(": ")?;
    let flag_value = kind.replace(' ', "/");
    // The advice has a command, so the guest's words count only if they are a kind.
    let kind = parse_kind(&flag_value).ok()?;
    Some(format!(
        "The mode's SubmissionMode does not allow {kind}. Add that to its spec.allowedKinds, or run: \
         rayprism mode install FILE --allow-kind {flag_value}"
    ))
}

#[cfg(test)]
mod tests {
    use rayprism_api::guest::Fault;
    use rayprism_api::planned::ObjectRules;
    use rayprism_api::{Json, Kind};
    use serde_json::json;

    use super::*;

    fn advice_on_planning(api_version: &str, allowed_kinds: &[Kind]) -> Option<String> {
        let rules = ObjectRules {
            namespace: "default",
            declared_kinds: &[Kind::RAY_JOB],
            allowed_kinds,
            role: "mode",
        };
        let object = Json::of(&json!({"apiVersion": api_version, "kind": "RayJob", "metadata": {"name": "Bad_"}}));
        let violation = rules.check_all([&object].into_iter()).unwrap_err();
        let fault = Fault::Refused(violation.to_string());
        advice(&CauseKind::ModeFault.because(format!("Mode Sweep: {fault}")))
    }

    #[test]
    fn only_a_kind_that_is_not_allowed_gets_the_flag() {
        let advice = advice_on_planning("ray.io/v1", &[]).unwrap();
        assert!(advice.ends_with("--allow-kind ray.io/v1/RayJob"), "{advice}");
        assert_eq!(advice_on_planning("ray.io/v1", &[Kind::RAY_JOB]), None);
        assert_eq!(advice_on_planning("$(date)", &[]), None);
    }
}
