//! Listing and then watching, in bounded memory. kube's watcher reads pages and events of any size.

use std::collections::VecDeque;
use std::io::BufRead;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use http::Request;
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::client::Body;
use rayprism_api::{Object, keys};
use serde::Deserialize;
use tokio::time::{Instant, timeout, timeout_at};
use url::form_urlencoded::Serializer;

use super::client::{MAX_REPLY_BYTES, successful};
use super::throttle::{Pause, backoff};
use super::web::{self, ReadError};
use super::{ApiError, Client, DEADLINE, Filter, Result, Scope, WatchEvent};

/// A page is held in memory twice while it is parsed.
const PAGE_SIZE: u32 = 100;
/// The server ends each watch after this time, with a bookmark to resume from. One that it does not end is dead.
const WATCH_SECONDS: u64 = 45;
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS + 5);

pub(super) fn start(client: Client, scope: Scope) -> BoxStream<'static, Result<WatchEvent>> {
    let (ready, pause) = Default::default();
    let watch = Watch {
        client,
        scope,
        state: State::Idle,
        version: None,
        ready,
        failures: 0,
        pause,
    };
    futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) }).boxed()
}

struct Watch {
    client: Client,
    scope: Scope,
    state: State,
    /// Where to resume, or `None` if a list must come first.
    version: Option<String>,
    ready: VecDeque<WatchEvent>,
    /// Since the last watch that worked.
    failures: u32,
    /// Its own, since a server that cannot serve one kind yet may well serve the others.
    pause: Pause,
}

enum State {
    Idle,
    Listing { token: String, page_size: u32 },
    Watching(Lines),
    BackingOff(Duration),
}

impl Watch {
    async fn next(&mut self) -> Result<WatchEvent> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(event);
            }
            let state = std::mem::replace(&mut self.state, State::Idle);
            match self.step(state).await {
                Ok(state) => self.state = state,
                Err(error) => {
                    // The server has forgotten that version, or has not reached it, as after etcd is restored.
                    let is_version_unknown = matches!(error.code, 410 | 504);
                    // Only the end of a list tells the reader that a refusal is over, and that it has caught up.
                    if is_version_unknown || error.is_refusal() {
                        self.version = None;
                    }
                    self.failures = self.failures.saturating_add(1);
                    // From 0.8 s. A CRD that is missing is often about to be installed, so that stops at 3.2 s.
                    let steps = self.failures.min(if error.code == 404 { 3 } else { 10 });
                    self.state = State::BackingOff(backoff(steps + 3));
                    return Err(error);
                }
            }
        }
    }

    async fn step(&mut self, state: State) -> Result<State> {
        match (state, &self.version) {
            (State::Idle, None) => {
                self.ready.push_back(WatchEvent::ListStart);
                Ok(State::Listing {
                    token: String::new(),
                    page_size: PAGE_SIZE,
                })
            }
            (State::Idle, Some(version)) => {
                let (seconds, version) = (WATCH_SECONDS.to_string(), version.clone());
                let watch = [
                    ("watch", "true"),
                    ("allowWatchBookmarks", "true"),
                    ("timeoutSeconds", &seconds),
                ];
                Ok(State::Watching(Lines::new(
                    self.get(&[&watch[..], &[("resourceVersion", &version)]].concat())
                        .await?,
                )))
            }
            (State::Listing { token, page_size }, _) => self.read_page(token, page_size).await,
            (State::Watching(mut lines), _) => {
                let Some(line) = lines.next().await? else {
                    self.failures = 0;
                    // A server that ends each watch at once is not asked in a tight loop.
                    return Ok(State::BackingOff(
                        Duration::from_secs(1).saturating_sub(lines.opened.elapsed()),
                    ));
                };
                // If this event is an error, resuming would only meet it again.
                self.version = None;
                self.version = Some(self.read_event(&line)?);
                Ok(State::Watching(lines))
            }
            (State::BackingOff(delay), _) => {
                tokio::time::sleep(delay).await;
                Ok(State::Idle)
            }
        }
    }

    async fn get(&mut self, parameters: &[(&str, &str)]) -> Result<Body> {
        let Scope {
            kind,
            namespace,
            filter,
        } = &self.scope;
        let path = self
            .client
            .collection_path(&kind.named(namespace.as_deref().unwrap_or_default(), ""))
            .await?;
        let selector = match filter {
            Filter::All => None,
            Filter::Named(name) => Some(("fieldSelector", format!("metadata.name={name}"))),
            Filter::Regarding { uid, .. } => Some(("fieldSelector", format!("involvedObject.uid={uid}"))),
            Filter::HasLabel(key) => Some(("labelSelector", (*key).to_owned())),
            Filter::Metadata { label } => label.map(|key| ("labelSelector", key.to_owned())),
            Filter::OfJob => Some(("labelSelector", format!("{},!{}", keys::ORIGIN_KIND, keys::CLUSTER))),
        };
        let query = Serializer::new(String::new())
            .extend_pairs(parameters)
            .extend_pairs(selector)
            .finish();
        let mut request = Request::get(format!("{path}?{query}"));
        if matches!(filter, Filter::Metadata { .. }) {
            let list = if parameters.contains(&("watch", "true")) {
                ""
            } else {
                "List"
            };
            let form = format!("application/json;as=PartialObjectMetadata{list};g=meta.k8s.io;v=v1,application/json");
            request = request.header(http::header::ACCEPT, form);
        }
        let request = request.body(Vec::new()).map_err(ApiError::no_answer)?;
        self.client.pause.wait().await;
        self.pause.wait().await;
        let exchange = async { successful(self.client.open(request).await?, &self.pause).await };
        timeout(DEADLINE, exchange).await.map_err(ApiError::no_answer)?
    }

    async fn read_page(&mut self, token: String, page_size: u32) -> Result<State> {
        /// Only an object's metadata is parsed, which the server has checked, so a malformed one cannot break a list.
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
            items: Option<Vec<Object>>,
        }
        let body = self
            .get(&[("limit", &page_size.to_string()), ("continue", &token)])
            .await?;
        let text = match timeout(DEADLINE, web::read(body, MAX_REPLY_BYTES))
            .await
            .map_err(ApiError::no_answer)?
        {
            Err(ReadError::TooLarge(_)) if page_size > 1 => {
                return Ok(State::Listing {
                    token,
                    page_size: page_size.div_ceil(4),
                });
            }
            text => text?,
        };
        let page: Page = serde_json::from_slice(&text).map_err(ApiError::no_answer)?;
        // The items of a list do not name their kind.
        let of_kind = |object| {
            WatchEvent::Present(Object {
                kind: self.scope.kind.clone(),
                ..object
            })
        };
        self.ready.extend(page.items.into_iter().flatten().map(of_kind));
        if let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) {
            let growth = if text.len() < MAX_REPLY_BYTES / 4 { 2 } else { 1 };
            return Ok(State::Listing {
                token,
                page_size: PAGE_SIZE.min(page_size * growth),
            });
        }
        let version = page.metadata.resource_version.filter(|version| !version.is_empty());
        self.version = Some(version.ok_or_else(|| ApiError::no_answer("the list has no resourceVersion"))?);
        self.ready.push_back(WatchEvent::ListEnd);
        Ok(State::Idle)
    }

    /// Returns the version that the watch has reached.
    fn read_event(&mut self, line: &[u8]) -> Result<String> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            object: Object,
        }
        if line.len() > MAX_REPLY_BYTES {
            return Err(unreadable(format!(
                "it is larger than the limit of {} MiB",
                MAX_REPLY_BYTES >> 20
            )));
        }
        let event: Event = serde_json::from_slice(line).map_err(unreadable)?;
        if event.r#type == "ERROR" {
            return Err(ApiError {
                code: event.object.field("code"),
                message: event.object.field("message"),
            });
        }
        let object = Object {
            kind: self.scope.kind.clone(),
            ..event.object
        };
        let version = object.metadata.resource_version.clone();
        match event.r#type {
            _ if version.is_empty() => return Err(unreadable("it has no resourceVersion")),
            "ADDED" | "MODIFIED" => self.ready.push_back(WatchEvent::Present(object)),
            "DELETED" => self.ready.push_back(WatchEvent::Deleted(object)),
            _ => {}
        }
        self.failures = 0;
        Ok(version)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> ApiError {
    ApiError {
        code: 0,
        message: format!("cannot read an event from the API server: {cause}"),
    }
}

/// A watch's reply, which has one event on each line.
struct Lines {
    body: Body,
    opened: Instant,
    /// What has been received of the lines to come.
    unread: Bytes,
}

impl Lines {
    fn new(body: Body) -> Self {
        Self {
            body,
            opened: Instant::now(),
            unread: Bytes::new(),
        }
    }

    /// A line that is over the limit is cut short, just beyond it.
    async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let length = BufRead::read_until(&mut &self.unread[..], b'\n', &mut line).map_err(unreadable)?;
            self.unread = self.unread.slice(length..);
            if line.ends_with(b"\n") || line.len() > MAX_REPLY_BYTES {
                return Ok(Some(line));
            }
            let frame = timeout_at(self.opened + WATCH_DEADLINE, self.body.frame()).await;
            let Some(frame) = frame.map_err(|_| ApiError::no_answer("the watch has gone silent"))? else {
                return Ok(None);
            };
            self.unread = frame
                .map_err(|error| ApiError::no_answer(web::explain(&error)))?
                .into_data()
                .unwrap_or_default();
        }
    }
}
