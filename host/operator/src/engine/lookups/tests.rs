//! Lookups against a scripted server, on a paused clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{StreamExt, stream};
use http::Response;
use rayprism_api::Json;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};

use super::watched::{IDLE_TIME, WATCHES};
use super::*;
use crate::kube::tests::{Reply, Requests, cached, failure, ok, serve};

struct Fixture {
    lookups: Arc<Lookups>,
    requests: Requests,
    woken: UnboundedReceiver<ObjectRef>,
}

impl Fixture {
    /// `list` answers the lists. A watch ends after 45 s with no event.
    fn new(list: impl Fn() -> Reply + Send + 'static) -> Self {
        let (client, requests) = serve(move |url| {
            if url.contains("watch=true") {
                Response::new(stream::pending().take_until(sleep(Duration::from_secs(45))).boxed())
            } else {
                list()
            }
        });
        let client = cached(client, &[]);
        let wakeups = Arc::new(Wakeups::new(client.cache.clone()));
        Self {
            woken: wakeups.open([]),
            lookups: Lookups::new(client, wakeups),
            requests,
        }
    }

    /// Makes a decision with that one lookup, as often as it takes.
    async fn decide(&self, workload: &ObjectRef, lookup: &Lookup) -> LookupResult {
        loop {
            match self.lookups.read(Reader::Decision(workload), |look_up| look_up(lookup)) {
                Ok(result) => return result,
                Err(first_answer) => first_answer.wait().await,
            }
        }
    }

    fn lists(&self) -> Vec<String> {
        let requests = self.requests.lock();
        let urls = requests.iter().map(|(url, _)| url.clone());
        urls.filter(|url| !url.contains("watch=true")).collect()
    }
}

fn listing(items: &[Value]) -> Reply {
    ok(json!({"metadata": {"resourceVersion": "1"}, "items": items}))
}

fn job(name: &str) -> ObjectRef {
    Kind::RAY_JOB.named("team", name)
}

fn named(kind: &Kind, name: &str) -> Lookup {
    Lookup {
        api_version: kind.api_version.to_string(),
        kind: kind.kind.to_string(),
        namespace: "team".to_owned(),
        name: name.to_owned(),
        ..Lookup::default()
    }
}

fn labelled(kind: &Kind, value: &str) -> Lookup {
    Lookup {
        labels: [("app".to_owned(), value.to_owned())].into(),
        ..named(kind, "")
    }
}

#[tokio::test(start_paused = true)]
async fn workloads_share_one_narrow_watch_that_keeps_no_secret() {
    let fixture = Fixture::new(|| listing(&[json!({"metadata": {"name": "s"}, "type": "t", "data": {"a": "Yg=="}})]));
    for workload in [job("a"), job("b")] {
        let found = fixture.decide(&workload, &named(&Kind::SECRET, "s")).await.unwrap();
        assert_eq!(Vec::from_iter(found[0].body.keys()), ["type"]);
    }
    let lists = fixture.lists();
    assert_eq!(lists.len(), 1);
    assert!(lists[0].starts_with("/api/v1/namespaces/team/secrets?"));
    assert!(lists[0].ends_with("fieldSelector=metadata.name%3Ds"));
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_kind_ignores_the_namespace() {
    let fixture = Fixture::new(|| listing(&[json!({"metadata": {"name": "n"}})]));
    let nodes = labelled(&Kind::new("v1", "Node"), "ray");
    assert_eq!(fixture.decide(&job("a"), &nodes).await.unwrap().len(), 1);
    let list = &fixture.lists()[0];
    assert!(list.starts_with("/api/v1/nodes?") && list.ends_with("labelSelector=app%3Dray"));
}

#[tokio::test(start_paused = true)]
async fn what_no_object_can_have_finds_nothing_and_costs_no_request() {
    let fixture = Fixture::new(|| failure(400, ""));
    let kind = &Kind::CONFIG_MAP;
    for lookup in [named(kind, "a/b"), named(kind, ".."), labelled(kind, "a,b!=c")] {
        assert_eq!(fixture.decide(&job("a"), &lookup).await, Ok(Vec::new()));
    }
    assert!(fixture.lists().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_missing_right_names_the_charts_value_and_its_return_wakes_the_reader() {
    let is_allowed = Arc::new(AtomicBool::new(false));
    let right = is_allowed.clone();
    let mut fixture = Fixture::new(move || {
        if right.load(Ordering::Relaxed) {
            listing(&[])
        } else {
            failure(403, "")
        }
    });
    let lookup = named(&Kind::CONFIG_MAP, "c");
    let cause = fixture.decide(&job("a"), &lookup).await.unwrap_err();
    assert!(cause.contains("readableKinds"), "{cause}");

    is_allowed.store(true, Ordering::Relaxed);
    sleep(Duration::from_secs(10)).await;
    assert_eq!(fixture.woken.try_recv(), Ok(job("a")));
    assert_eq!(fixture.decide(&job("a"), &lookup).await, Ok(Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn a_list_that_hangs_holds_a_decision_only_for_seconds() {
    let fixture = Fixture::new(|| Response::new(stream::pending().boxed()));
    let started = Instant::now();
    let result = fixture.decide(&job("a"), &named(&Kind::CONFIG_MAP, "c")).await;
    assert!(result.unwrap_err().contains("has not listed it"));
    assert!(started.elapsed() < Duration::from_secs(4));
}

#[tokio::test(start_paused = true)]
async fn a_lookup_that_finds_too_much_fails() {
    let items = Vec::from_iter((0..=MAX_OBJECTS).map(|index| json!({"metadata": {"name": index.to_string()}})));
    let fixture = Fixture::new(move || listing(&items));
    let result = fixture.decide(&job("a"), &labelled(&Kind::POD, "ray")).await;
    assert_eq!(result, Err(too_much()));
}

#[tokio::test(start_paused = true)]
async fn a_watch_ends_some_time_after_its_last_reader_has_gone() {
    let fixture = Fixture::new(|| listing(&[]));
    fixture.decide(&job("a"), &named(&Kind::CONFIG_MAP, "c")).await.unwrap();
    for is_read in [true, false] {
        sleep(2 * IDLE_TIME).await;
        fixture.requests.lock().clear();
        sleep(IDLE_TIME).await;
        assert_eq!(!fixture.requests.lock().is_empty(), is_read);
        fixture.lookups.forget(&job("a"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_at_its_limit_takes_no_room_from_another_and_reuses_its_own() {
    let fixture = Fixture::new(|| listing(&[]));
    for index in 0..WATCHES.per_tenant {
        let name = index.to_string();
        let lookup = named(&Kind::CONFIG_MAP, &name);
        fixture.decide(&job(&name), &lookup).await.unwrap();
    }
    let one_more = named(&Kind::CONFIG_MAP, "more");
    let cause = fixture.decide(&job("more"), &one_more).await.unwrap_err();
    assert_eq!(cause, "the lookups of the namespace team need more than 256 watches");

    let neighbour = Kind::RAY_JOB.named("other", "a");
    fixture.decide(&neighbour, &named(&Kind::SECRET, "s")).await.unwrap();
    fixture.lookups.forget(&job("0"));
    fixture.decide(&job("more"), &one_more).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn workloads_come_from_the_cache_and_wake_only_those_who_found_them() {
    let mut fixture = Fixture::new(|| listing(&[]));
    let client = fixture.lookups.client.clone();
    client.watches.ensure(&Kind::RAY_JOB).await.unwrap();
    let metadata = json!({"namespace": "team", "name": "first", "resourceVersion": "2", "labels": {"app": "ray"}});
    let first = json!({"metadata": metadata, "spec": {}, "status": {"jobDeploymentStatus": "Complete"}});
    let (first, _) = client.cache.learn(&Kind::RAY_JOB, &Json::of(&first)).unwrap();

    let kind = &Kind::RAY_JOB;
    let found = fixture.decide(&job("a"), &labelled(kind, "ray")).await.unwrap();
    assert_eq!(found[0].field::<Value>("status")["jobDeploymentStatus"], "Complete");
    // Only a workload's latest decision counts.
    fixture.decide(&job("b"), &named(kind, "first")).await.unwrap();
    fixture.decide(&job("b"), &named(kind, "second")).await.unwrap();
    assert_eq!(fixture.lists().len(), 1);

    fixture.lookups.route(&Change {
        old: Some(first),
        new: None,
        last: None,
    });
    assert_eq!(fixture.woken.try_recv(), Ok(job("a")));
    assert!(fixture.woken.is_empty());
}
