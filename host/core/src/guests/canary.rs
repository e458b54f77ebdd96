//! When a mode's canary has fared badly enough to be stopped.

use std::fmt;

/// Fewer failures could all be one job's own fault.
const MIN_FAILURES: u32 = 3;
/// The canary's rate of failure must exceed the stable one by this many standard errors. The rates are compared again
/// after each attempt, so the usual two would often be met by chance.
const MIN_STANDARD_ERRORS: f64 = 3.0;

/// How the attempts of one revision have ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcomes {
    pub ended: u32,
    pub failed: u32,
    /// The message of the guest's first fault.
    pub first_fault: Option<String>,
}

/// Why a canary must stop. A variant's name is the reason of the condition `CanaryStopped`.
#[derive(Clone, Debug, PartialEq, strum_macros::IntoStaticStr)]
pub enum CanaryFailure {
    GuestFaulted(String),
    FailsMoreOften { canary: Outcomes, stable: Outcomes },
}

impl CanaryFailure {
    /// Returns why the canary must stop: its guest has faulted even once, or its attempts fail clearly more often than
    /// the stable revision's. Returns `None` if it may go on.
    pub(super) fn find(canary: &Outcomes, stable: &Outcomes) -> Option<Self> {
        if let Some(fault) = &canary.first_fault {
            return Some(Self::GuestFaulted(fault.clone()));
        }
        fails_clearly_more(canary, stable).then(|| Self::FailsMoreOften {
            canary: canary.clone(),
            stable: stable.clone(),
        })
    }
}

impl fmt::Display for CanaryFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::GuestFaulted(fault) => f.write_str(fault),
            Self::FailsMoreOften { canary, stable } => write!(
                f,
                "{} of its {} attempts have failed, against {} of the stable revision's {}",
                canary.failed, canary.ended, stable.failed, stable.ended
            ),
        }
    }
}

/// A canary that has been stopped, as the status reports it.
#[derive(Clone, Debug)]
pub(super) struct StoppedCanary {
    pub hash: String,
    pub reason: String,
    pub message: String,
}

/// Returns whether the canary's rate of failure is higher than chance explains, by a one-sided test of two proportions.
/// It needs `MIN_FAILURES` of the canary's, and an ended attempt of the stable revision's.
fn fails_clearly_more(canary: &Outcomes, stable: &Outcomes) -> bool {
    if canary.failed < MIN_FAILURES || stable.ended == 0 {
        return false;
    }
    let canary_ended = f64::from(canary.ended);
    let canary_failed = f64::from(canary.failed);
    let stable_ended = f64::from(stable.ended);
    let stable_failed = f64::from(stable.failed);

    let pooled_rate = (canary_failed + stable_failed) / (canary_ended + stable_ended);
    let variance = pooled_rate * (1.0 - pooled_rate) * (1.0 / canary_ended + 1.0 / stable_ended);
    let difference = canary_failed / canary_ended - stable_failed / stable_ended;
    difference > MIN_STANDARD_ERRORS * variance.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed_of(failed: u32, ended: u32) -> Outcomes {
        Outcomes {
            ended,
            failed,
            first_fault: None,
        }
    }

    #[test]
    fn only_a_clear_difference_stops_a_canary() {
        let clear = [
            (failed_of(5, 5), failed_of(0, 5)),
            (failed_of(3, 5), failed_of(0, 20)),
            (failed_of(30, 100), failed_of(40, 400)),
        ];
        for (canary, stable) in clear {
            assert!(fails_clearly_more(&canary, &stable), "{canary:?} against {stable:?}");
        }
        let unclear = [
            (failed_of(3, 5), failed_of(0, 5)),
            (failed_of(2, 2), failed_of(0, 500)),
            (failed_of(14, 100), failed_of(40, 400)),
            (failed_of(9, 9), failed_of(30, 30)),
            (failed_of(9, 9), failed_of(0, 0)),
        ];
        for (canary, stable) in unclear {
            assert!(!fails_clearly_more(&canary, &stable), "{canary:?} against {stable:?}");
        }
    }
}
