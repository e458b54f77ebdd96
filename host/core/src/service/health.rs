//! The condition `ApplicationsHealthy`: whether the applications that get requests run, and with the spec's config.

use rayprism_api::condition::{APPLICATIONS_HEALTHY, health_reason};
use rayprism_api::guest::Event;
use rayprism_api::service::ApplicationStatus;
use rayprism_api::text::{MESSAGE_BYTES, keep_start};

use super::configs::TakenBack;
use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::serve_task::ServeState;
use super::share::Shares;
use super::{applications, causes, serve};
use crate::cause::{Cause, CauseKind};
use crate::decision::Effect;

/// The variants are in order of urgency, and a service has that of its worst cluster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Down,
    TakenBack,
    Rejected,
    Unreachable,
    /// Serve has not answered just now, so what the condition says stands.
    AsBefore,
    Deploying,
    Running,
}

struct Health {
    level: Level,
    cause: Cause,
}

impl Level {
    /// Returns the condition's status and reason.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Down => ("False", health_reason::DOWN),
            Self::TakenBack => ("False", health_reason::TAKEN_BACK),
            Self::Rejected => ("False", health_reason::REJECTED),
            Self::Unreachable => ("Unknown", health_reason::UNREACHABLE),
            Self::AsBefore | Self::Deploying => ("Unknown", health_reason::DEPLOYING),
            Self::Running => ("True", health_reason::RUNNING),
        }
    }

    fn because(self, cause: Cause) -> Health {
        Health { level: self, cause }
    }

    fn saying(self, message: &str) -> Health {
        self.because(CauseKind::Unknown.because(message))
    }
}

/// Sets the condition. It warns when the condition turns false or gets another cause, and reports when it is true
/// again.
///
/// `has_lost_endpoints` says that the service has served, and that no Pod takes requests at present.
pub(super) fn set_condition(seen: &Observed, out: &mut Outcome, has_lost_endpoints: bool) {
    let mut health = of_service(seen, out);
    if has_lost_endpoints && health.level != Level::Down {
        health = Level::Down.because(CauseKind::ServeNotReady.because("No Pod takes requests."));
    }

    let stored = seen.service.status.conditions.get(APPLICATIONS_HEALTHY);
    // A pipeline that waits for the condition must not take what was true of the last spec for news of this one.
    let is_about_this_spec = seen.service.status.observed_generation == seen.service.metadata.generation;
    if health.level == Level::AsBefore && stored.is_some_and(|stored| is_about_this_spec || stored.status == "False") {
        return;
    }

    let (status, reason) = health.level.words();
    let message = keep_start(&health.cause.message, MESSAGE_BYTES);
    let is_news = stored
        .is_none_or(|stored| stored.reason != reason || Cause::from_status(&stored.message).kind != health.cause.kind);
    let was_false = stored.is_some_and(|stored| stored.status == "False");
    // A rejection has had its warning in `serve::keep_deployed`.
    if is_news && matches!(health.level, Level::Down | Level::TakenBack) {
        out.actions
            .effects
            .push(Effect::Event(Event::warning(reason, &message)));
    } else if was_false && health.level == Level::Running {
        out.actions.report(reason, &message);
    }

    let message = health.cause.kind.because(message).to_status();
    out.status
        .conditions
        .set_status(APPLICATIONS_HEALTHY, status, reason, &message, seen.now);
}

/// Judges the clusters that have requests in the status to come. Until one is active, only a failure of the pending one
/// is news.
fn of_service(seen: &Observed, out: &Outcome) -> Health {
    let active = seen.member(&out.status.active_service_status.ray_cluster_name);
    let pending = seen.member(&out.status.pending_service_status.ray_cluster_name);
    let Some(active) = active else {
        let failing = pending.filter(|pending| pending.serve().is_some_and(has_failing_application));
        return match failing {
            Some(pending) => of_cluster(seen, out, pending),
            None => Level::Deploying.saying("No cluster is active yet."),
        };
    };

    let of_active = of_cluster(seen, out, active);
    let shares = Shares::of(&out.status);
    let of_pending = match pending {
        Some(pending) if shares.pending.traffic > 0 => of_cluster(seen, out, pending),
        _ => return of_active,
    };
    if shares.active.traffic == 0 || of_pending.level < of_active.level {
        of_pending
    } else {
        of_active
    }
}

fn of_cluster(seen: &Observed, out: &Outcome, member: &Member) -> Health {
    let in_cluster = |cause: Cause| cause.in_context(format_args!("RayCluster {}: ", member.name()));
    let config_cause = causes::of_config(seen, out, member);

    if let Some(mut outage) = member.serve().and_then(outage) {
        if let Some(record) = TakenBack::of(seen, member) {
            outage.message = format!("{outage}\n{}", record.cause());
        }
        return Level::Down.because(in_cluster(outage));
    }
    match config_cause {
        Some(cause) if cause.kind == CauseKind::ServeConfigTakenBack => {
            // An outage that came of the edit is not over until Serve says so.
            let level = if is_down_until_heard(seen, out, member) {
                Level::AsBefore
            } else {
                Level::TakenBack
            };
            return level.because(in_cluster(cause));
        }
        Some(cause) => return Level::Rejected.because(in_cluster(cause)),
        None => {}
    }

    if member.ready_head().is_none() {
        return Level::Unreachable.because(in_cluster(CauseKind::ServeNotReady.because("Its head is not ready.")));
    }
    if member.report.is_some_and(|report| report.is_long_silent)
        && let Some(cause) = serve::dashboard_cause(member)
    {
        return Level::Unreachable.because(in_cluster(cause));
    }
    if member.serve().is_none() {
        Level::AsBefore.saying("Serve has yet to answer.")
    } else if serve::is_running(out, member) {
        Level::Running.saying("Every application that gets requests runs.")
    } else {
        Level::Deploying.saying("An application is being deployed.")
    }
}

/// Returns whether the stored condition says that an application is down, and Serve has not said that all run.
fn is_down_until_heard(seen: &Observed, out: &Outcome, member: &Member) -> bool {
    let stored = seen.service.status.conditions.get(APPLICATIONS_HEALTHY);
    stored.is_some_and(|stored| stored.reason == health_reason::DOWN) && !serve::is_running(out, member)
}

fn has_failing_application(serve: &ServeState) -> bool {
    serve.applications.values().any(ApplicationStatus::is_failing)
}

/// Describes the first application that fails or has no replica to answer, and counts the others.
fn outage(serve: &ServeState) -> Option<Cause> {
    if serve.applications.is_empty() {
        return Some(CauseKind::ServeNotReady.because("Serve runs no application."));
    }
    // A running application with no replica has scaled to zero, and starts one at the next request.
    let mut down = serve.applications.iter().filter(|(name, application)| {
        application.is_failing() || (!application.is_running() && serve.without_replicas.contains(*name))
    });
    let (name, application) = down.next()?;
    let cause = applications::cause(name, application).unwrap_or_else(|| {
        let state = applications::describe(name, application);
        CauseKind::ServeNotReady.because(format!("{state} One of its deployments has no running replica."))
    });
    Some(match down.count() {
        0 => cause,
        others => cause.in_context(format_args!("{} applications are down. ", others + 1)),
    })
}
