//! Tables of decisions about a SubmissionMode and a RayPolicy.
//!
//! Each test is a story. It changes the resource or its surroundings, reconciles, and compares the steps, as lines of
//! text, with those that it expects.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::guest::Fault;
use rayprism_api::mode::RevisionStatus;
use rayprism_api::policy::Violator;
use rayprism_api::{Kind, Meta, RayPolicySpec, SubmissionModeSpec};
use serde_json::{Value, json};

use super::*;

/// What the stand-in for the operator finds when it loads a spec.
#[derive(Clone, Copy)]
enum Source {
    /// The spec loads as the revision of this name. A canary's revision is always called `canary`.
    Has(&'static str),
    FailsForNow(FailureReason),
    FailsForGood(FailureReason),
}

/// One resource, with a stand-in for the operator that reconciles it.
struct Story<S: GuestSpec> {
    now: Timestamp,
    resource: GuestResource<S>,
    memory: Memory<S, ()>,
    source: Source,
    has_source_changed: bool,
    /// Why the saved copies do not load, if they do not.
    restore_error: Option<RestoreError>,
    is_edited_while_loading: bool,
    usage: S::Usage,
}

impl<S: GuestSpec<Usage: Clone + Default>> Story<S> {
    fn new(spec: Value) -> Self {
        let metadata = Meta {
            uid: "uid".to_owned(),
            generation: 1,
            ..Meta::default()
        };
        Self {
            now: Timestamp::constant(1_000_000, 0),
            resource: GuestResource {
                metadata,
                spec: serde_json::from_value(spec).unwrap(),
                status: S::Status::default(),
            },
            memory: Memory::default(),
            source: Source::Has("r1"),
            has_source_changed: false,
            restore_error: None,
            is_edited_while_loading: false,
            usage: S::Usage::default(),
        }
    }

    /// Starts with a resource that serves the revision `r1`, and has nothing more to report.
    fn settled(spec: Value) -> Self {
        let mut story = Self::new(spec);
        story.settle();
        story
    }

    fn settle(&mut self) {
        for _ in 0..2 {
            self.reconcile();
            self.wait(2);
        }
    }

    fn edit(&mut self, spec: Value) {
        self.resource.spec = serde_json::from_value(spec).unwrap();
        self.resource.metadata.generation += 1;
    }

    fn restart(&mut self) {
        self.memory = Memory::default();
    }

    fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    /// Returns the seconds until the next try.
    fn retry_delay(&self) -> Option<i64> {
        let retry = self.memory.retry?;
        Some(retry.retry_at.duration_since(self.now).as_secs())
    }

    #[track_caller]
    fn expect(&mut self, steps: &[&str]) {
        assert_eq!(self.reconcile(), steps);
    }

    /// Reconciles, and compares all steps but the timer.
    #[track_caller]
    fn expect_untimed(&mut self, steps: &[&str]) {
        let mut lines = self.reconcile();
        lines.retain(|line| !line.starts_with("wake in"));
        assert_eq!(lines, steps);
    }

    /// Carries out the steps as the operator does, and returns a line for each.
    fn reconcile(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut has_tried_spec = false;
        loop {
            let is_edited = has_tried_spec && self.is_edited_while_loading;
            let observed = Observed {
                now: self.now,
                resource: &self.resource,
                stored_status: (!is_edited).then(|| self.resource.status.clone()),
                has_source_changed: self.has_source_changed,
                has_tried_spec,
                usage: (!self.memory.is_quiet(self.now)).then(|| self.usage.clone()),
            };
            match decide(&observed, &self.memory) {
                Step::Restore(restore) => lines.extend(self.restore(&restore)),
                Step::Load(load) => {
                    lines.push(self.load(&load));
                    has_tried_spec = true;
                }
                Step::StopCanary(failure) => {
                    self.memory.stop_canary(&failure);
                    lines.push(format!("stop the canary: {failure}"));
                }
                Step::StartOver => {
                    lines.push("start over".to_owned());
                    return lines;
                }
                Step::Report(report) => {
                    lines.extend(self.report(report));
                    return lines;
                }
            }
        }
    }

    fn saved(&self, name: &str) -> Result<Loaded<()>, RestoreError> {
        match self.restore_error {
            _ if name.is_empty() => Err(RestoreError::Unusable),
            Some(error) => Err(error),
            None => Ok(revision(name)),
        }
    }

    fn restore(&mut self, restore: &Restore) -> Option<String> {
        let restored = Restored {
            main: self.saved(&restore.revision),
            canary: self.saved(&restore.canary_revision).ok(),
        };
        self.memory.note_restore(&self.resource, restored, self.now);
        let has_revision = !restore.revision.is_empty();
        has_revision.then(|| format!("restore {}", restore.revision))
    }

    fn load(&mut self, load: &Load) -> String {
        let failed = |reason, is_transient| LoadOutcome::Failed {
            failure: LoadFailure {
                reason,
                message: "broken".to_owned(),
                is_transient,
            },
            fallback: load.fallback.as_deref().map(|name| self.saved(name)),
        };
        let spec = &self.resource.spec;
        let outcome = match self.source {
            Source::Has(_) if spec.is_disabled() => LoadOutcome::Loaded(Revisions {
                main: None,
                canary: None,
            }),
            Source::Has(name) => LoadOutcome::Loaded(Revisions {
                main: Some(revision(name)),
                canary: spec.canary().map(|_| revision("canary")),
            }),
            Source::FailsForNow(reason) => failed(reason, true),
            Source::FailsForGood(reason) => failed(reason, false),
        };
        self.memory.note_load(&self.resource, outcome, self.now);
        self.has_source_changed = false;

        let what = if load.is_new_spec { "load" } else { "load again" };
        match &load.fallback {
            Some(name) => format!("{what}, or else {name}"),
            None => what.to_owned(),
        }
    }

    fn report(&mut self, report: Report<S::Status>) -> Vec<String> {
        let mut lines = Vec::new();
        if report.needs_write {
            self.resource.status = report.status.clone();
            lines.push(self.describe_status());
        }
        if let Some(time) = report.wake_at {
            lines.push(format!("wake in {} s", time.duration_since(self.now).as_secs()));
        }
        self.memory.note_report(report);
        lines
    }

    /// Names the revision, and the reasons of the conditions other than `Healthy`.
    fn describe_status(&self) -> String {
        let status = S::common_status(&self.resource.status);
        let mut parts = Vec::new();
        for condition in &status.conditions.0 {
            let not = if condition.status == "True" { "" } else { "not " };
            if condition.r#type != "Healthy" {
                parts.push(format!("{not}{} ({})", condition.r#type, condition.reason));
            }
        }
        format!("report [{}]: {}", status.revision, parts.join(", "))
    }
}

fn revision(name: &str) -> Loaded<()> {
    let info = RevisionInfo {
        name: name.to_owned(),
        guest: "guest".to_owned(),
        version: "1.0".to_owned(),
        digest: "sha256:0".to_owned(),
    };
    Loaded { info, guest: () }
}

/// Returns a spec that is valid for either kind.
fn from_file() -> Value {
    json!({"mode": "Mine", "source": {"file": "guest.wasm"}})
}

fn from_registry() -> Value {
    json!({"mode": "Mine", "source": {"oci": {"reference": "example.com/guest:1"}}})
}

fn with_canary(percent: i32) -> Value {
    let mut spec = from_file();
    spec["canary"] = json!({"source": {"file": "canary.wasm"}, "percent": percent});
    spec
}

const SERVES_R1: &str = "report [r1]: Ready (Loaded), Serving (Current)";
const SERVES_R2: &str = "report [r2]: Ready (Loaded), Serving (Current)";

/// Declares tests that run once for a mode and once for a policy, with `$spec` as the spec's type.
macro_rules! for_both_kinds {
    ($spec:ident; $($test:item)*) => {
        mod any_mode {
            use super::*;
            type $spec = SubmissionModeSpec;
            $($test)*
        }
        mod any_policy {
            use super::*;
            type $spec = RayPolicySpec;
            $($test)*
        }
    };
}

for_both_kinds! {
    Spec;

    #[test]
    fn a_new_resource_is_loaded_once() {
        let mut story = Story::<Spec>::new(from_file());
        story.expect_untimed(&["load", SERVES_R1]);
        story.settle();
        story.expect(&[]);
    }

    #[test]
    fn an_edit_or_a_changed_source_is_loaded() {
        let mut story = Story::<Spec>::settled(from_file());
        story.source = Source::Has("r2");
        story.has_source_changed = true;
        story.expect(&["load again", SERVES_R2]);

        story.settle();
        story.source = Source::Has("r1");
        story.edit(from_registry());
        story.expect(&["load", SERVES_R1]);
    }

    #[test]
    fn the_last_good_revision_serves_while_an_edit_is_broken() {
        let mut story = Story::<Spec>::settled(from_file());
        story.source = Source::FailsForGood(FailureReason::InvalidConfig);
        story.edit(from_file());
        story.expect(&["load", "report [r1]: not Ready (InvalidConfig), Serving (LastGoodRevision)"]);

        story.wait(3600);
        story.expect(&[]);
    }

    #[test]
    fn a_transient_failure_is_tried_again_ever_later_until_the_spec_changes() {
        let mut story = Story::<Spec>::new(from_file());
        story.source = Source::FailsForNow(FailureReason::SourceUnavailable);
        story.expect(&["load", "report []: not Ready (SourceUnavailable), not Serving (NoRevision)", "wake in 1 s"]);
        story.expect(&["wake in 1 s"]);

        story.wait(2);
        story.expect(&["load again", "wake in 2 s"]);
        story.wait(2);
        story.expect(&["load again", "wake in 4 s"]);

        story.edit(from_registry());
        story.reconcile();
        assert_eq!(story.retry_delay(), Some(1));

        story.wait(1);
        story.source = Source::Has("r1");
        story.expect_untimed(&["load again", SERVES_R1]);
        assert_eq!(story.retry_delay(), None);
    }

    #[test]
    fn only_a_compilation_that_keeps_failing_is_tried_seldom() {
        for (reason, delay) in [(FailureReason::InvalidModule, 300), (FailureReason::SourceUnavailable, 60)] {
            let mut story = Story::<Spec>::new(from_file());
            story.source = Source::FailsForNow(reason);
            for _ in 0..9 {
                story.wait(60);
                story.reconcile();
            }
            assert_eq!(story.retry_delay(), Some(delay), "{reason:?}");
        }
    }

    #[test]
    fn a_restart_reads_a_file_again() {
        let mut story = Story::<Spec>::settled(from_file());
        story.restart();
        story.source = Source::Has("r2");
        story.expect_untimed(&["restore r1", "load", SERVES_R2]);
    }

    #[test]
    fn a_restart_does_not_follow_a_tag_that_has_moved() {
        let mut story = Story::<Spec>::settled(from_registry());
        story.restart();
        story.source = Source::Has("r2");
        story.expect_untimed(&["restore r1"]);
    }

    #[test]
    fn a_restart_pulls_again_if_the_spec_was_edited_or_the_saved_copy_is_lost() {
        let mut edited = Story::<Spec>::settled(from_registry());
        edited.edit(from_registry());
        let mut lost = Story::<Spec>::settled(from_registry());
        lost.restore_error = Some(RestoreError::Unusable);

        for mut story in [edited, lost] {
            story.restart();
            story.source = Source::Has("r2");
            story.expect_untimed(&["restore r1", "load", SERVES_R2]);
        }
    }

    #[test]
    fn a_last_good_revision_that_a_busy_machine_cannot_compile_is_awaited() {
        let mut story = Story::<Spec>::settled(from_file());
        story.restart();
        story.source = Source::FailsForGood(FailureReason::InvalidConfig);
        story.restore_error = Some(RestoreError::Overloaded);
        story.expect(&[
            "restore r1",
            "load, or else r1",
            "report [r1]: not Ready (InvalidConfig), not Serving (NoRevision)",
            "wake in 1 s",
        ]);

        story.wait(2);
        story.restore_error = None;
        story.expect(&[
            "load again, or else r1",
            "report [r1]: not Ready (InvalidConfig), Serving (LastGoodRevision)",
        ]);
    }

    #[test]
    fn nothing_is_reported_of_a_resource_that_changed_while_it_was_loading() {
        let mut story = Story::<Spec>::new(from_file());
        story.is_edited_while_loading = true;
        story.expect(&["load", "start over"]);
    }

    #[test]
    fn the_status_that_another_operator_has_written_is_left_alone() {
        let mut story = Story::<Spec>::settled(from_file());
        story.resource.status.revision = "theirs".to_owned();
        story.expect(&[]);
    }
}

mod mode {
    use super::*;

    type Mode = Story<SubmissionModeSpec>;

    const STOPPED: &str = "report [r1]: Ready (Loaded), Serving (Current), CanaryStopped (GuestFaulted)";

    fn with_stopped_canary() -> Mode {
        let mut story = Mode::settled(with_canary(10));
        story.usage.canary.first_fault = Some("it crashed".to_owned());
        story.expect(&["stop the canary: it crashed", STOPPED]);
        story.usage = ModeUsage::default();
        story
    }

    fn is_canary_stopped(story: &Mode) -> bool {
        story.memory.serving().canary.as_ref().unwrap().is_stopped
    }

    #[test]
    fn a_disabled_mode_is_ready_and_serves_nothing() {
        let mut story = Mode::settled(from_file());
        story.edit(json!({"mode": "Mine", "disabled": true}));
        story.expect(&["load", "report []: Ready (Disabled), not Serving (Disabled)"]);
    }

    #[test]
    fn the_revision_before_the_current_one_is_kept_for_a_rollback() {
        let mut story = Mode::settled(from_file());
        story.source = Source::Has("r2");
        story.edit(from_file());
        story.settle();
        assert_eq!(story.resource.status.previous_revision, "r1");
    }

    #[test]
    fn jobs_are_summed_over_all_revisions() {
        let with_jobs = |jobs| RevisionStatus {
            jobs,
            ..RevisionStatus::default()
        };
        let mut story = Mode::settled(from_file());
        story.usage.revisions = vec![with_jobs(2), with_jobs(3)];
        story.expect(&[SERVES_R1]);
        assert_eq!(story.resource.status.jobs, 5);
    }

    #[test]
    fn a_canary_that_fails_more_often_is_stopped() {
        let mut story = Mode::settled(with_canary(10));
        story.usage.stable.ended = 20;
        story.usage.canary.ended = 5;
        story.usage.canary.failed = 2;
        story.expect(&[]);

        story.usage.canary.failed = 3;
        story.expect(&[
            "stop the canary: 3 of its 5 attempts have failed, against 0 of the stable revision's 20",
            "report [r1]: Ready (Loaded), Serving (Current), CanaryStopped (FailsMoreOften)",
        ]);
        story.expect(&[]);
    }

    #[test]
    fn a_canary_stays_stopped_through_a_restart() {
        let mut story = with_stopped_canary();
        story.restart();
        story.expect(&["restore r1", "load"]);
        assert!(is_canary_stopped(&story));

        // It also does if its saved copy is lost, so that it is known only once the spec has loaded.
        story.restart();
        story.restore_error = Some(RestoreError::Unusable);
        story.expect(&["restore r1", "load"]);
        assert!(is_canary_stopped(&story));
    }

    #[test]
    fn only_a_change_to_the_canary_gives_it_a_fresh_start() {
        let mut story = with_stopped_canary();
        story.edit(with_canary(10));
        story.expect(&["load", STOPPED]);

        story.edit(with_canary(20));
        story.expect(&["load", SERVES_R1]);
        assert!(!is_canary_stopped(&story));
    }
}

mod policy {
    use super::*;

    type Policy = Story<RayPolicySpec>;

    #[test]
    fn violators_are_reported_at_most_every_two_seconds() {
        let mut story = Policy::settled(from_file());
        story.usage.violators = vec![Violator::default()];
        story.expect(&[SERVES_R1]);
        assert_eq!(story.resource.status.violations, 1);

        story.usage.violators = vec![Violator::default(); 25];
        story.expect(&["wake in 2 s"]);
        story.wait(2);
        story.expect(&[SERVES_R1]);
        assert_eq!(story.resource.status.violations, 25);
        assert_eq!(story.resource.status.violators.len(), 20);
    }

    #[test]
    fn a_restart_keeps_the_violators_while_the_workloads_are_reviewed_again() {
        let mut story = Policy::new(from_registry());
        story.usage.violators = vec![Violator::default()];
        story.settle();

        story.restart();
        story.usage = Tally::default();
        story.expect(&["restore r1", "wake in 2 s"]);
        assert_eq!(story.resource.status.violations, 1);
    }

    #[test]
    fn a_fault_makes_it_unhealthy() {
        let mut story = Policy::settled(from_file());
        assert!(story.resource.status.conditions.is_true("Healthy"));

        story.usage.faults.push(WorkloadFault {
            workload: Kind::RAY_JOB.named("team", "train"),
            fault: Fault::Crashed("unreachable".to_owned()),
        });
        story.expect(&[SERVES_R1]);
        let healthy = story.resource.status.conditions.get("Healthy").unwrap();
        assert_eq!(healthy.status, "False");
        assert_eq!(healthy.reason, "GuestCrashed");
        assert_eq!(
            healthy.message,
            "It fails on 1 workload(s). On RayJob team/train, the guest crashed: unreachable"
        );
    }

    #[test]
    fn the_last_good_revision_gets_only_the_limits_of_a_spec_that_has_loaded() {
        let limits_after_restart = |story: &Policy| {
            let observed = Observed {
                now: story.now,
                resource: &story.resource,
                stored_status: None,
                has_source_changed: false,
                has_tried_spec: false,
                usage: None,
            };
            match decide(&observed, &Memory::<_, ()>::default()) {
                Step::Restore(restore) => restore.limits,
                other => panic!("{other:?}"),
            }
        };
        let mut story = Policy::settled(from_file());
        assert_eq!(limits_after_restart(&story), LimitsFrom::Spec);
        story.edit(from_file());
        assert_eq!(limits_after_restart(&story), LimitsFrom::SavedCopy);
    }
}
