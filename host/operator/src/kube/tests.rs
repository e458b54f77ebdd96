//! The client against a scripted server, on a paused clock.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use parking_lot::Mutex;
use rayprism_api::Kind;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::cache::{Cache, CachedClient};
use super::connection::Connection;
use super::lease::Election;
use super::{Api, Client, Filter, Scope, WatchEvent};
use crate::Clock;

pub(crate) type Reply = Response<BoxStream<'static, String>>;
/// The URL of each request other than discovery's, and the second at which it came.
pub(crate) type Requests = Arc<Mutex<Vec<(String, u64)>>>;

const PODS: Scope = Scope {
    kind: Kind::POD,
    namespace: None,
    filter: Filter::All,
};

/// Returns a client of a server that does discovery itself, and leaves every other URL to `answer`.
pub(crate) fn serve(answer: impl Fn(&str) -> Reply + Send + 'static) -> (Client, Requests) {
    let requests = Requests::default();
    let start = Instant::now();
    let seen = requests.clone();
    let service = tower::service_fn(move |request: Request<kube::client::Body>| {
        let resource =
            |name, kind| json!({"name": name, "kind": kind, "namespaced": true, "singularName": "", "verbs": []});
        let url = request.uri().to_string();
        let reply = if url.ends_with("/v1") {
            let mut nodes = resource("nodes", "Node");
            nodes["namespaced"] = json!(false);
            let resources = [
                resource("pods", "Pod"),
                resource("leases", "Lease"),
                resource("configmaps", "ConfigMap"),
                resource("secrets", "Secret"),
                resource("rayjobs", "RayJob"),
                nodes,
            ];
            ok(json!({"groupVersion": "v1", "resources": resources}))
        } else {
            seen.lock().push((url.clone(), start.elapsed().as_secs()));
            answer(&url)
        };
        let frames = |text| Ok::<_, Infallible>(Frame::data(Bytes::from(text)));
        std::future::ready(Ok::<_, Infallible>(reply.map(|body| StreamBody::new(body.map(frames)))))
    });
    let connection = Connection::over(kube::Client::new(service, "default"));
    (Client::new(connection, None), requests)
}

/// Returns a client for a test that must make no request.
pub(crate) fn unused_client() -> Client {
    let (client, _requests) = serve(|url| panic!("unexpected request for {url}"));
    client
}

pub(crate) fn ok(body: Value) -> Reply {
    Response::new(stream::iter([format!("{body}\n")]).boxed())
}

pub(crate) fn failure(code: u16, retry_after: &str) -> Reply {
    Response::builder()
        .status(code)
        .header("retry-after", retry_after)
        .body(stream::empty().boxed())
        .unwrap()
}

fn pod(version: usize) -> Value {
    json!({"metadata": {"name": format!("pod-{version}"), "resourceVersion": version.to_string()}})
}

fn empty_list() -> Reply {
    ok(json!({"metadata": {"resourceVersion": "1"}, "items": []}))
}

fn parameter(url: &str, name: &str) -> Option<usize> {
    url.split(['?', '&'])
        .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}

fn count_lists(requests: &Requests) -> usize {
    requests
        .lock()
        .iter()
        .filter(|(url, _)| !url.contains("watch=true"))
        .count()
}

#[tokio::test(start_paused = true)]
async fn retry_after_holds_back_later_requests_for_a_bounded_time_but_never_the_lease() {
    for (code, header, wait) in [(429, "3", 3), (503, "86400", 10), (429, "soon", 0), (404, "3", 0)] {
        let (client, requests) = serve(move |url| {
            if url.ends_with("busy") {
                failure(code, header)
            } else {
                ok(pod(1))
            }
        });
        assert_eq!(client.get(&Kind::POD.named("a", "busy")).await.unwrap_err().code, code);
        client.get(&Kind::LEASE.named("a", "leader")).await.unwrap();
        client.get(&Kind::POD.named("a", "next")).await.unwrap();
        assert_eq!(
            requests.lock().iter().map(|(_, second)| *second).collect::<Vec<_>>(),
            [0, 0, wait]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_from_a_pod_or_for_a_list_holds_back_nothing_else() {
    let (client, requests) = serve(|url| {
        if url.ends_with("next") {
            failure(404, "")
        } else {
            failure(429, "7")
        }
    });
    client
        .open(Request::get("/proxy").body(Vec::new()).unwrap())
        .await
        .unwrap();
    let mut errors = client.watch(&PODS).filter(|event| std::future::ready(event.is_err()));
    errors.next().await;
    client.get(&Kind::POD.named("a", "next")).await.unwrap_err();
    assert!(requests.lock().iter().all(|(_, second)| *second == 0));
    let before = Instant::now();
    errors.next().await;
    assert_eq!(before.elapsed().as_secs(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_dead_watch_is_resumed_within_a_minute() {
    let (client, requests) = serve(|url| match parameter(url, "resourceVersion") {
        None => empty_list(),
        Some(1) => ok(json!({"type": "ADDED", "object": pod(2)})).map(|body| body.chain(stream::pending()).boxed()),
        Some(_) => ok(json!({"type": "DELETED", "object": pod(3)})),
    });
    let events: Vec<_> = client.watch(&PODS).skip(2).take(3).collect().await;
    assert!(
        matches!(
            events[..],
            [Ok(WatchEvent::Present(_)), Err(_), Ok(WatchEvent::Deleted(_))]
        ),
        "{events:?}"
    );
    let (url, second) = requests.lock().pop().unwrap();
    assert_eq!(
        (parameter(&url, "resourceVersion"), second < 60, count_lists(&requests)),
        (Some(2), true, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_quiet_watch_goes_on_from_its_bookmarks_without_an_error_or_a_list() {
    let (client, requests) = serve(|url| {
        let Some(version) = parameter(url, "resourceVersion") else {
            return empty_list();
        };
        let seconds = parameter(url, "timeoutSeconds").unwrap();
        let bookmark = format!("{}\n", json!({"type": "BOOKMARK", "object": pod(version + 1)}));
        Response::new(
            stream::once(sleep(Duration::from_secs(seconds as u64)))
                .map(move |()| bookmark.clone())
                .boxed(),
        )
    });
    let events: Vec<_> = client
        .watch(&PODS)
        .take_until(sleep(Duration::from_secs(460)))
        .collect()
        .await;
    assert!(
        matches!(events[..], [Ok(WatchEvent::ListStart), Ok(WatchEvent::ListEnd)]),
        "{events:?}"
    );
    let (url, _) = requests.lock().pop().unwrap();
    assert_eq!(
        (parameter(&url, "resourceVersion"), count_lists(&requests)),
        (Some(11), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_cannot_be_resumed_says_why_and_lists_again() {
    let expired = || ok(json!({"type": "ERROR", "object": {"code": 410, "message": "too old"}}));
    let endless = || Response::new(stream::repeat(" ".repeat(1 << 20)).boxed());
    let cases: [(fn() -> Reply, _); 3] = [
        (expired, "too old"),
        (|| failure(410, ""), "410"),
        (endless, "limit of 16 MiB"),
    ];
    for (reply, words) in cases {
        let (client, _) = serve(move |url| {
            if url.contains("watch=true") {
                reply()
            } else {
                empty_list()
            }
        });
        let events: Vec<_> = client.watch(&PODS).skip(2).take(2).collect().await;
        assert!(
            matches!(&events[..], [Err(error), Ok(WatchEvent::ListStart)] if error.message.contains(words)),
            "{events:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn events_are_whole_however_the_reply_is_cut() {
    let text = [2, 3]
        .map(|version| format!("{}\n", json!({"type": "MODIFIED", "object": pod(version)})))
        .concat();
    for cut in 0..text.len() {
        let parts = [text[..cut].to_owned(), text[cut..].to_owned()];
        let (client, _) = serve(move |url| {
            if url.contains("watch=true") {
                Response::new(stream::iter(parts.clone()).boxed())
            } else {
                empty_list()
            }
        });
        let events: Vec<_> = client.watch(&PODS).skip(3).take(1).collect().await;
        assert!(
            matches!(&events[..], [Ok(WatchEvent::Present(pod))] if pod.metadata.name == "pod-3"),
            "{events:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_that_is_too_large_is_asked_for_in_smaller_ones() {
    for (megabytes, outcome) in [(1, Ok(30)), (17, Err("the reply is larger than the limit of 16 MiB"))] {
        let (client, _) = serve(move |url| {
            let first = parameter(url, "continue").unwrap_or(0);
            let end = (first + parameter(url, "limit").unwrap()).min(30);
            let next_page = if end < 30 { Some(end.to_string()) } else { None };
            let metadata = json!({"resourceVersion": "1", "continue": next_page});
            let page = json!({"metadata": metadata, "items": (first..end).map(pod).collect::<Vec<_>>()});
            let bulk = stream::repeat(" ".repeat(1 << 20)).take(megabytes * (end - first));
            ok(page).map(|page| page.chain(bulk).boxed())
        });
        let listed = (&client as &dyn Api)
            .list(&PODS)
            .await
            .map(|pods| pods.len())
            .map_err(|error| error.message);
        assert_eq!(
            listed,
            outcome.map_err(|cause| format!("no answer from the API server: {cause}"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_not_found_means_that_the_cluster_is_not_openshift() {
    for (code, outcome) in [(404, Ok(false)), (503, Err(503)), (403, Err(403))] {
        let (client, _) = serve(move |_| failure(code, ""));
        assert_eq!(client.is_openshift().await.map_err(|error| error.code), outcome);
    }
    let (client, _) = serve(|_| ok(json!({})));
    assert!(client.is_openshift().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_kind_cannot_be_created_in_a_namespace() {
    let node = Kind::new("v1", "Node").named("team", "node");
    let error = unused_client().create(&node, &json!({})).await.unwrap_err();
    assert!(error.is_permanent() && error.message.contains("v1 Node is cluster-scoped"));
}

pub(crate) fn cached(client: Client, namespaces: &[&str]) -> CachedClient {
    let namespaces = namespaces.iter().map(|name| (*name).to_owned()).collect();
    CachedClient::new(Arc::new(client), Arc::new(Cache::new(|_| {})), namespaces)
}

/// Answers a list at once, and ends a watch after 45 s with no event.
fn quiet_reply(url: &str) -> Reply {
    if !url.contains("watch=true") {
        return empty_list();
    }
    Response::new(stream::pending().take_until(sleep(Duration::from_secs(45))).boxed())
}

#[tokio::test(start_paused = true)]
async fn a_right_that_is_lost_after_the_first_list_counts_as_refused_until_it_returns() {
    let is_allowed = Arc::new(AtomicBool::new(true));
    let right = is_allowed.clone();
    let (client, _) = serve(move |url| {
        if right.load(Ordering::Relaxed) {
            quiet_reply(url)
        } else {
            failure(403, "")
        }
    });
    let watches = cached(client, &[]).watches;
    watches.ensure(&Kind::POD).await.unwrap();
    for (allowed, code) in [(false, Some(403)), (true, None)] {
        is_allowed.store(allowed, Ordering::Relaxed);
        sleep(Duration::from_secs(60)).await;
        assert_eq!(watches.list_error(&Kind::POD).map(|error| error.code), code);
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_cannot_be_listed_casts_no_doubt_on_writes_to_the_others() {
    let (client, _) = serve(|url| {
        if url.contains("/gone/") {
            failure(403, "")
        } else {
            quiet_reply(url)
        }
    });
    let client = cached(client, &["gone", "present"]);
    client.watches.ensure(&Kind::POD).await.unwrap_err();
    let ((), has_overlapped) = client.cache.run_noting_lists(&Kind::POD, async {}).await;
    assert!(!has_overlapped);
}

#[tokio::test(start_paused = true)]
async fn our_own_requests_to_a_slow_server_do_not_cost_us_the_lease() {
    // The server answers ten requests a second, in the order in which they came.
    let busy_until = Mutex::new(Instant::now());
    let (client, requests) = serve(move |_| {
        let mut busy_until = busy_until.lock();
        *busy_until = Instant::now().max(*busy_until) + Duration::from_millis(100);
        let lease = json!({"metadata": {"resourceVersion": "1"}, "spec": {"holderIdentity": "us"}});
        Response::new(
            stream::once(sleep_until(*busy_until))
                .map(move |()| lease.to_string())
                .boxed(),
        )
    });
    let mut election = Election::new(Arc::new(client.clone()), Clock::System, "us".to_owned(), "ops", false);
    let since = election.acquire().await;
    for writer in 0..300 {
        let client = client.clone();
        tokio::spawn(async move {
            let pod = Kind::POD.named(&format!("team-{}", writer % 3), "pod");
            while client.create(&pod, &json!({})).await.is_ok() {}
        });
    }
    let lost = timeout(Duration::from_secs(300), election.hold(since)).await;
    assert!(lost.is_err(), "{lost:?}");
    let writes = requests.lock().iter().filter(|(url, _)| url.contains("/pods")).count();
    assert!(
        writes > 2500,
        "the server had time for 3,000 requests, and got {writes} writes"
    );
}
