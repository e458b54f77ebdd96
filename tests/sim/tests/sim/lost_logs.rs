//! What is left of a log whose head is lost, whose job is deleted, or that Ray is slow to give.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rayprism_api::object::Kind;
use rayprism_operator::logs::{LogId, LogStore, Tail};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::connection::Connection;
use crate::run::pass_time;
use crate::scenario::MODES;
use crate::stories::{expect_phase, restart_operator, story, until_running, wait};
use crate::world::{NAMESPACE, Shared, World, is_final, text, uid};

/// A folder that serves as the operator's store.
struct Store(PathBuf);

impl Store {
    /// The operator has yet to start, and will find it.
    fn new(world: &Shared) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!(
            "rayprism-sim-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        let folder = std::env::temp_dir().join(name);
        let store = LogStore::open(&format!("file://{}", folder.display())).unwrap();
        world.lock().logs.store = Some(Arc::new(store));
        Self(folder)
    }

    fn read(&self, job: &Value, file: &str) -> Option<String> {
        let path = self
            .0
            .join(NAMESPACE)
            .join(text(&job["metadata"]["name"]))
            .join(uid(job))
            .join(file);
        std::fs::read_to_string(path).ok()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        _ = std::fs::remove_dir_all(&self.0);
    }
}

/// The first attempt's ConfigMap.
async fn tail(world: &Shared, job: &Value) -> Option<Tail> {
    let [namespace, name] = ["namespace", "name"].map(|field| text(&job["metadata"][field]).to_owned());
    let id = LogId {
        namespace,
        job: name,
        uid: uid(job).to_owned(),
        attempt: 1,
    };
    Tail::find(&*Connection::new(world, "reader"), &id).await.unwrap()
}

fn last_step(log: &[u8]) -> u64 {
    let log = std::str::from_utf8(log).unwrap();
    log.lines()
        .rev()
        .find_map(|line| line.strip_prefix("step "))
        .map_or(0, |step| step.parse().unwrap())
}

/// Starts the job `a`, and returns it once it has counted for that long.
async fn count_for(world: &Shared, seconds: u64, mode: &str, retries: u32) -> Arc<Value> {
    let spec = json!({
        "submissionMode": mode,
        "entrypoint": "count 100000",
        "backoffLimit": retries,
        "shutdownAfterJobFinishes": true,
    });
    world.lock().add_job("a", json!({"spec": spec}));
    until_running(world, "a").await;
    wait(world, seconds).await;
    world.lock().job("a")
}

impl World {
    /// The last step that the only job in Ray has printed.
    fn step_reached(&self) -> u64 {
        let (id, run) = self.heads[0].jobs.iter().next().unwrap();
        last_step(run.log(id).as_bytes())
    }

    /// As when its node goes. Returns the last step that its job printed.
    fn lose_head(&mut self) -> u64 {
        let reached = self.step_reached();
        let (target, head) = self.head_pod();
        self.remove_pod(&target, &head);
        reached
    }
}

#[test]
fn the_end_of_a_log_survives_the_sudden_loss_of_its_head_in_every_mode() {
    for (mode, retries) in MODES.into_iter().flat_map(|mode| [(mode, 0), (mode, 1)]) {
        story(async |world| {
            let store = Store::new(world);
            let job = count_for(world, 45, mode, retries).await;
            let reached = world.lock().lose_head();
            wait(world, 40).await;

            let tail = tail(world, &job).await.expect(mode);
            // A submitter in a Pod of its own is closer behind than the operator.
            let lag = if mode == "K8sJobMode" { 4 } else { 11 };
            assert!(
                last_step(&tail.bytes) + lag >= reached,
                "{mode}: {} of {reached}",
                last_step(&tail.bytes)
            );
            assert!(
                !tail.has_end && store.read(&job, "1.log").is_none(),
                "{mode}: a part passes for the whole"
            );
            assert_eq!(store.read(&job, "1.partial.log").unwrap().as_bytes(), tail.bytes);
            let warning = "Only a part of the log of attempt 1 could be saved: its head is gone";
            assert_eq!(world.lock().notes("SavedPartOfLog"), [warning], "{mode}");
        });
    }
}

#[test]
fn a_submitters_copy_is_saved_before_its_pod_is_deleted() {
    for (retries, deletes_cluster) in [(0, false), (1, false), (0, true), (1, true)] {
        story(async |world| {
            // The operator has yet to read any of it.
            let job = count_for(world, 5, "K8sJobMode", retries).await;
            assert_eq!(world.lock().logs.requests, []);
            let reached = world.lock().lose_head();
            if deletes_cluster {
                let cluster = Kind::RAY_CLUSTER.named(NAMESPACE, text(&job["status"]["rayClusterName"]));
                world.lock().delete(&cluster, "", false).unwrap();
            }
            wait(world, 60).await;

            let saved = tail(world, &job).await.unwrap().bytes;
            assert!(saved.starts_with(format!("{} has started\n", text(&job["status"]["jobId"])).as_bytes()));
            assert!(last_step(&saved) + 4 >= reached);
        });
    }
}

#[test]
fn a_dead_head_stays_until_its_sidecars_copy_is_saved() {
    for retries in [0, 1] {
        story(async |world| {
            let job = count_for(world, 5, "SidecarMode", retries).await;
            {
                let world = &mut *world.lock();
                let (target, head) = world.head_pod();
                let mut statuses = head["status"]["containerStatuses"].clone();
                statuses[0]["state"] = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
                world.heads.clear();
                world.edit(&target, json!({"status": {"containerStatuses": statuses}}));
                // The job cannot end meanwhile, so the cluster would be first.
                world.refuse("status", Kind::RAY_JOB, crate::mishaps::FORBIDDEN, 8);
            }
            let head = world.lock().head_pod().0;
            wait(world, 60).await;
            assert!(last_step(&tail(world, &job).await.unwrap().bytes) > 0);
            assert!(world.lock().get(&head).is_err());
        });
    }
}

#[test]
fn a_head_that_is_being_deleted_is_read_while_it_lasts() {
    // Before the operator's first reading, and between two.
    for seconds in [3, 17] {
        story(async |world| {
            let store = Store::new(world);
            let job = count_for(world, seconds, "HTTPMode", 0).await;
            let head = world.lock().head_pod().0;
            world.lock().delete(&head, "", false).unwrap();
            // The model's kubelet does nothing meanwhile.
            tokio::time::sleep(std::time::Duration::from_secs(4)).await;
            let reached = world.lock().lose_head();
            expect_phase(world, 30, "a", "Failed").await;
            wait(world, 10).await;
            assert!(last_step(&tail(world, &job).await.unwrap().bytes) + 2 >= reached);
            assert!(last_step(store.read(&job, "1.partial.log").unwrap().as_bytes()) + 2 >= reached);
        });
    }
}

#[test]
fn a_checkpoint_is_left_when_the_operator_is_lost_with_the_head() {
    story(async |world| {
        let job = count_for(world, 90, "HTTPMode", 0).await;
        world.lock().stop_signals["first"].notify_one();
        world.lock().lose_head();
        expect_phase(world, 60, "a", "Failed").await;
        wait(world, 10).await;
        let tail = tail(world, &job).await.unwrap();
        assert!(last_step(&tail.bytes) >= 60 && !tail.has_end);
        assert_eq!(world.lock().notes("SavedPartOfLog").len(), 1);
    });
}

#[test]
fn a_log_of_which_no_copy_is_left_costs_a_warning() {
    story(async |world| {
        count_for(world, 1, "HTTPMode", 0).await;
        world.lock().lose_head();
        wait(world, 30).await;
        let warning = "The log of attempt 1: its head is gone, and there is no copy of it";
        assert_eq!(world.lock().notes("FailedToSaveLog"), [warning]);
    });
}

#[test]
fn a_short_job_costs_nothing_and_a_long_one_little() {
    for (seconds, most_requests, most_writes) in [(8, 0, 0), (3600, 365, 10)] {
        story(async |world| {
            let spec = json!({"submissionMode": "HTTPMode", "entrypoint": format!("count {seconds}")});
            world.lock().add_job("a", json!({"spec": spec}));
            expect_phase(world, seconds + 60, "a", "Complete").await;
            wait(world, 10).await;
            let is_log_write = |line: &&String| line.contains("ConfigMap a-log-") && !line.contains("->");
            let writes = world.lock().trace.iter().filter(is_log_write).count();
            let requests = world.lock().logs.requests.len();
            assert!(
                requests <= most_requests && writes <= most_writes,
                "{requests} requests, {writes} writes"
            );

            // Its cluster stays, but the head may yet be lost.
            let job = world.lock().job("a");
            let is_whole = tail(world, &job)
                .await
                .is_some_and(|tail| tail.has_start && tail.has_end);
            assert_eq!(is_whole, seconds == 3600);
            restart_operator(world).await;
            assert_eq!(world.lock().logs.requests.len(), requests);
        });
    }
}

#[test]
fn a_deleted_jobs_log_goes_to_the_store_in_every_mode() {
    for (mode, foreground) in MODES.into_iter().flat_map(|mode| [(mode, false), (mode, true)]) {
        story(async |world| {
            let store = Store::new(world);
            let job = count_for(world, 30, mode, 0).await;
            let target = Kind::RAY_JOB.named(NAMESPACE, "a");
            let reached = world.lock().step_reached();
            {
                let world = &mut *world.lock();
                world.delete(&target, "", false).unwrap();
                if foreground {
                    // The garbage collector does not wait for our finalizer, and nor does a namespace's deletion.
                    let (cluster, _) = world.all(&Kind::RAY_CLUSTER).remove(0);
                    world.delete(&cluster, "", false).unwrap();
                    world.lose_head();
                }
            }
            pass_time(world, 30, |world| world.get(&target).is_err()).await;
            assert!(world.lock().get(&target).is_err(), "{mode}");
            if foreground {
                assert!(last_step(store.read(&job, "1.partial.log").expect(mode).as_bytes()) + 11 >= reached);
            } else {
                assert!(store.read(&job, "1.log").expect(mode).ends_with("has STOPPED\n"));
            }
        });
    }
}

#[test]
fn logs_that_hang_hold_no_cluster_of_another_namespace() {
    story(async |world| {
        let spec =
            json!({"submissionMode": "HTTPMode", "entrypoint": "count 100000", "shutdownAfterJobFinishes": true});
        let bystander = Kind::RAY_JOB.named("other", "bystander");
        {
            let world = &mut *world.lock();
            world.logs.hanging_namespace = Some(NAMESPACE);
            let mut job = json!({"metadata": {}, "spec": spec});
            job["spec"]["backoffLimit"] = json!(0);
            job["spec"]["rayClusterSpec"] = world.cluster_spec();
            job["spec"]["rayClusterSpec"]["workerGroupSpecs"] = json!([]);
            world
                .create(&Kind::NAMESPACE.named("", "other"), json!({"metadata": {}}))
                .unwrap();
            world.create(&bystander, job.clone()).unwrap();
            for index in 0..80 {
                world
                    .create(&Kind::RAY_JOB.named(NAMESPACE, &format!("hung{index}")), job.clone())
                    .unwrap();
            }
        }
        pass_time(world, 120, |world| world.runs.len() == 81).await;
        let end_runs = |of_bystander: bool| {
            let world = &mut *world.lock();
            let heads = world
                .heads
                .iter_mut()
                .filter(|head| head.cluster.starts_with("bystander") == of_bystander);
            heads
                .flat_map(|head| head.jobs.values_mut())
                .for_each(|run| run.ends = Instant::now());
        };
        end_runs(false);
        wait(world, 8).await;
        end_runs(true);
        pass_time(world, 10, |world| is_final(&world.get(&bystander).unwrap())).await;
        wait(world, 2).await;

        let job = world.lock().get(&bystander).unwrap();
        assert_eq!(world.lock().owned_by(&Kind::RAY_CLUSTER, &job).len(), 0);
        assert_eq!(world.lock().all(&Kind::RAY_CLUSTER).len(), 80);
        assert!(tail(world, &job).await.unwrap().has_end);
    });
}

#[test]
fn a_download_that_is_cut_goes_on_from_the_agent_but_only_on_a_pod_of_the_cluster() {
    for claimed_agent in [None, Some("10.99.99.99")] {
        story(async |world| {
            let store = Store::new(world);
            world.lock().logs.cut_after = Some(400_000);
            world.lock().logs.claimed_agent = claimed_agent;
            world.lock().add_job(
                "a",
                json!({"spec": {"submissionMode": "HTTPMode", "entrypoint": "flood 1"}}),
            );
            expect_phase(world, 60, "a", "Complete").await;
            wait(world, 20).await;

            let world = world.lock();
            let head = &world.heads[0];
            let (id, run) = head.jobs.iter().next().unwrap();
            assert!(world.logs.requests.iter().all(|(to, _)| to.to_string() == head.ip));
            if claimed_agent.is_none() {
                assert!(store.read(&world.job("a"), "1.log") == Some(run.log(id)));
                assert_eq!(world.logs.requests.last().unwrap().1, Some(400_000));
            } else {
                assert_eq!(store.read(&world.job("a"), "1.log"), None);
                assert!(
                    store
                        .read(&world.job("a"), "1.partial.log")
                        .unwrap()
                        .ends_with("has SUCCEEDED\n")
                );
                assert_eq!(world.notes("SavedPartOfLog").len(), 1);
            }
        });
    }
}

#[test]
fn a_download_that_takes_too_long_leaves_the_store_the_end_that_the_config_map_has() {
    story(async |world| {
        let store = Store::new(world);
        world.lock().logs.stalls_after = Some(400_000);
        let spec = json!({"submissionMode": "HTTPMode", "entrypoint": "flood 1", "shutdownAfterJobFinishes": true});
        world.lock().add_job("a", json!({"spec": spec}));
        expect_phase(world, 60, "a", "Complete").await;
        wait(world, 90).await;
        let job = world.lock().job("a");
        assert!(tail(world, &job).await.unwrap().has_end);
        assert!(store.read(&job, "1.partial.log").unwrap().ends_with("has SUCCEEDED\n"));
    });
}

#[test]
fn the_log_of_a_job_that_failed_before_it_had_a_driver_is_saved() {
    for mode in MODES {
        story(async |world| {
            let spec = json!({"submissionMode": mode, "entrypoint": "misinstall 5", "shutdownAfterJobFinishes": true});
            world.lock().add_job("a", json!({"spec": spec}));
            expect_phase(world, 90, "a", "Failed").await;
            wait(world, 20).await;
            let job = world.lock().job("a");
            let tail = tail(world, &job).await.expect(mode);
            assert!(tail.has_start && tail.has_end && tail.bytes.ends_with(b"has FAILED\n"));
        });
    }
}
