//! One workload's calls, from the decision that lists each until its outcome has been handed over.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayprism_api::supervision::CallAnswer;
use rayprism_core::supervision::{CallId, CallTask};
use tokio::sync::Notify;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::sender::Sender;

type Outcome = Result<CallAnswer, String>;

/// Dropping it ends the calls that are under way.
#[derive(Default)]
pub(crate) struct Outbox {
    flights: BTreeMap<CallId, Flight>,
}

struct Flight {
    outcome: oneshot::Receiver<Outcome>,
    _abort_on_drop: JoinSet<()>,
}

impl Outbox {
    /// Starts each of these calls, unless it is under way or its outcome has yet to be taken. `wake` is notified of
    /// each outcome.
    ///
    /// Any other call is ended. It may have waited long for its turn, and its endpoint may no longer be granted.
    pub fn set(&mut self, tasks: &[CallTask], sender: &Arc<Sender>, wake: &Arc<Notify>) {
        self.flights
            .retain(|id, flight| !flight.outcome.is_empty() || tasks.iter().any(|task| task.id == *id));
        for task in tasks {
            self.flights
                .entry(task.id.clone())
                .or_insert_with(|| Flight::start(task.clone(), sender.clone(), wake.clone()));
        }
    }

    /// Returns what has come of the calls that have ended. From now on, each can be sent again.
    pub fn take_outcomes(&mut self) -> Vec<(CallId, Outcome)> {
        let mut outcomes = Vec::new();
        self.flights.retain(|id, flight| {
            let outcome = match flight.outcome.try_recv() {
                Ok(outcome) => outcome,
                Err(TryRecvError::Empty) => return true,
                Err(TryRecvError::Closed) => Err("the operator panicked as it sent the call".to_owned()),
            };
            outcomes.push((id.clone(), outcome));
            false
        });
        outcomes
    }
}

impl Flight {
    fn start(task: CallTask, sender: Arc<Sender>, wake: Arc<Notify>) -> Self {
        let (report, outcome) = oneshot::channel();
        let send = async move {
            let outcome = sender.send(&task).await;
            // This fails only if the flight has been dropped.
            _ = report.send(outcome.map_err(|error| error.0));
            wake.notify_one();
        };
        Self {
            outcome,
            _abort_on_drop: JoinSet::from_iter([send.in_current_span()]),
        }
    }
}
