//! Ray 2.31 and older, which do not name their session.

use rayprism_api::object::Kind;
use serde_json::json;

use crate::stories::{expect_phase, story, until_running, wait};

#[test]
fn an_attempt_is_not_submitted_again_to_a_ray_that_has_restarted_in_its_pod() {
    story(async |world| {
        world.lock().has_old_ray = true;
        world
            .lock()
            .add_job("a", json!({"spec": {"entrypoint": "succeed 60", "backoffLimit": 1}}));
        until_running(world, "a").await;

        let (target, head) = world.lock().head_pod();
        {
            let world = &mut *world.lock();
            world.heads.clear();
            let restarted = json!([{"name": "ray", "restartCount": 1, "state": {"running": {}}}]);
            world.edit(&target, json!({"status": {"containerStatuses": restarted}}));
            // The next submitter has not seen the job.
            let submitter = world.get(&Kind::JOB.named(&target.namespace, "a")).unwrap();
            let (pod_target, pod) = world.owned_by(&Kind::POD, &submitter).remove(0);
            world.fail_pod(&pod_target, &pod);
        }
        wait(world, 15).await;
        if world.lock().get(&target).is_ok() {
            world.lock().start_ray(&head);
        }
        expect_phase(world, 300, "a", "Complete").await;
        assert_eq!(world.lock().job("a")["status"]["failed"], 1);
    });
}
