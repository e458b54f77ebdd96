//! Listing and then watching, in bounded memory. kube's own watcher reads pages and events of any size.

use std::collections::VecDeque;
use std::io::BufRead;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http::{Request, header};
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::client::Body;
use rayprism_api::Object;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout_at};
use url::form_urlencoded::Serializer;

use super::api::{WatchEvent, within_deadline};
use super::client::{Client, MAX_REPLY_BYTES, body_or_error};
use super::error::{ApiError, Result};
use super::scope::{Filter, Scope};
use super::throttle::{RetryAfter, backoff};
use super::web::{self, ReadError};

/// A page is held in memory twice while it is parsed.
const PAGE_SIZE: u32 = 100;
/// The server ends each watch after this time, with a bookmark to resume from.
const WATCH_SECONDS: u64 = 45;
/// A watch that the server has not ended by this time is dead.
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS + 5);
/// A server that ends each watch at once is not asked more often than this.
const MIN_WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Returns an endless stream that lists the scope and then watches it. No request is sent until it is polled.
pub(super) fn start(client: Client, scope: Scope) -> BoxStream<'static, Result<WatchEvent>> {
    let watch = Watch {
        client,
        scope,
        state: State::Idle,
        version: None,
        ready: VecDeque::new(),
        failures: 0,
        retry_after: RetryAfter::default(),
    };
    stream::unfold(watch, |mut watch| async {
        let event = watch.next().await;
        Some((event, watch))
    })
    .boxed()
}

struct Watch {
    client: Client,
    scope: Scope,
    state: State,
    /// The version to resume from, or `None` if a list must come first.
    version: Option<String>,
    /// The events that have been read, and not yet handed out.
    ready: VecDeque<WatchEvent>,
    /// Counts the failures since the last watch that worked.
    failures: u32,
    /// Each watch has its own, since a server that cannot serve one kind yet may well serve the others.
    retry_after: RetryAfter,
}

enum State {
    /// No request is open. A list or a watch comes next.
    Idle,
    Listing {
        continue_token: String,
        page_size: u32,
    },
    Watching(Lines),
    BackingOff(Duration),
}

/// One page of a list. Only each object's metadata is parsed, which the server has checked, so that a malformed
/// object cannot break a list.
#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Option<Vec<Object>>,
}

/// One line of a watch's reply.
#[derive(Deserialize)]
struct RawEvent<'a> {
    r#type: &'a str,
    object: Object,
}

impl Watch {
    /// Returns the next event, and makes requests until there is one. After an error, the next call first backs off.
    async fn next(&mut self) -> Result<WatchEvent> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(event);
            }
            let state = std::mem::replace(&mut self.state, State::Idle);
            match self.step(state).await {
                Ok(next_state) => self.state = next_state,
                Err(error) => {
                    self.back_off(&error);
                    return Err(error);
                }
            }
        }
    }

    /// Does what the state calls for, and returns the next state.
    async fn step(&mut self, state: State) -> Result<State> {
        match state {
            State::Idle => match self.version.clone() {
                None => Ok(self.start_list()),
                Some(version) => self.open_watch(&version).await,
            },
            State::Listing {
                continue_token,
                page_size,
            } => self.read_page(continue_token, page_size).await,
            State::Watching(lines) => self.read_line(lines).await,
            State::BackingOff(delay) => {
                sleep(delay).await;
                Ok(State::Idle)
            }
        }
    }

    /// Sets the delay before the next try. If the error rules out resuming the watch, that try is a new list.
    fn back_off(&mut self, error: &ApiError) {
        // The server has forgotten that version, or has not reached it, as after etcd is restored.
        let is_version_unknown = matches!(error.code, 410 | 504);
        // Only the end of a list tells the reader that a permanent error is over, and that it has caught up.
        if is_version_unknown || error.is_permanent() {
            self.version = None;
        }
        self.failures = self.failures.saturating_add(1);
        // Before jitter, the delay starts at 0.8 s. A CRD that is missing is often about to be installed, so after a
        // 404 the delay grows only to 3.2 s.
        let max_steps = if error.is_not_found() { 3 } else { 10 };
        self.state = State::BackingOff(backoff(3 + self.failures.min(max_steps)));
    }

    fn start_list(&mut self) -> State {
        self.ready.push_back(WatchEvent::ListStart);
        State::Listing {
            continue_token: String::new(),
            page_size: PAGE_SIZE,
        }
    }

    /// Reads one page of a list, and queues its objects. The last page also queues `ListEnd`, and gives the version to
    /// watch from. A page that is too large is asked for again in smaller ones, which then grow back.
    async fn read_page(&mut self, continue_token: String, page_size: u32) -> Result<State> {
        let limit = page_size.to_string();
        let parameters = [("limit", limit.as_str()), ("continue", &continue_token)];
        let body = self.request(&parameters, "PartialObjectMetadataList").await?;
        let text = match within_deadline(web::read(body, MAX_REPLY_BYTES)).await? {
            Ok(text) => text,
            Err(ReadError::TooLarge(_)) if page_size > 1 => {
                let page_size = page_size.div_ceil(4);
                return Ok(State::Listing {
                    continue_token,
                    page_size,
                });
            }
            Err(error) => return Err(error.into()),
        };

        let page: Page = serde_json::from_slice(&text).map_err(ApiError::no_answer)?;
        for mut object in page.items.unwrap_or_default() {
            // The items of a list do not name their kind.
            object.kind = self.scope.kind.clone();
            self.ready.push_back(WatchEvent::Present(object));
        }

        let continue_token = page.metadata.continue_.unwrap_or_default();
        if !continue_token.is_empty() {
            let growth = if text.len() < MAX_REPLY_BYTES / 4 { 2 } else { 1 };
            let page_size = PAGE_SIZE.min(page_size * growth);
            return Ok(State::Listing {
                continue_token,
                page_size,
            });
        }
        let version = page.metadata.resource_version.unwrap_or_default();
        if version.is_empty() {
            return Err(ApiError::no_answer("the list has no resourceVersion"));
        }
        self.version = Some(version);
        self.ready.push_back(WatchEvent::ListEnd);
        Ok(State::Idle)
    }

    async fn open_watch(&mut self, version: &str) -> Result<State> {
        let seconds = WATCH_SECONDS.to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
            ("resourceVersion", version),
        ];
        let body = self.request(&parameters, "PartialObjectMetadata").await?;
        Ok(State::Watching(Lines::new(body)))
    }

    /// Reads one line of a watch, queues its event, and notes its version to resume from. At the reply's end, another
    /// watch follows, no sooner than `MIN_WATCH_INTERVAL` after this one was opened.
    async fn read_line(&mut self, mut lines: Lines) -> Result<State> {
        let Some(line) = lines.next().await? else {
            self.failures = 0;
            let delay = MIN_WATCH_INTERVAL.saturating_sub(lines.opened_at.elapsed());
            return Ok(State::BackingOff(delay));
        };
        let RawEvent { r#type, mut object } = match parse_event(&line) {
            Ok(event) => event,
            Err(error) => {
                // A watch that resumed would only meet the same event again.
                self.version = None;
                return Err(error);
            }
        };
        self.version = Some(object.metadata.resource_version.clone());
        self.failures = 0;
        object.kind = self.scope.kind.clone();
        match r#type {
            "ADDED" | "MODIFIED" => self.ready.push_back(WatchEvent::Present(object)),
            "DELETED" => self.ready.push_back(WatchEvent::Deleted(object)),
            // A bookmark only brings its version.
            _ => {}
        }
        Ok(State::Watching(lines))
    }

    /// Sends a list or a watch, and returns its body unread. It waits for `Retry-After`, but not for the client's other
    /// limits. `metadata_kind` is the kind to ask for if the scope wants only metadata.
    async fn request(&mut self, parameters: &[(&str, &str)], metadata_kind: &str) -> Result<Body> {
        let scope = &self.scope;
        let namespace = match &scope.namespace {
            Some(namespace) if self.client.is_namespaced(&scope.kind).await? => namespace,
            _ => "",
        };
        let path = self.client.collection_path(&scope.kind, namespace).await?;
        let query = Serializer::new(String::new())
            .extend_pairs(parameters)
            .extend_pairs(scope.filter.selector())
            .finish();
        let mut request = Request::get(format!("{path}?{query}"));
        if matches!(scope.filter, Filter::Metadata { .. }) {
            let accept = format!("application/json;as={metadata_kind};g=meta.k8s.io;v=v1,application/json");
            request = request.header(header::ACCEPT, accept);
        }
        let request = request.body(Vec::new()).map_err(ApiError::no_answer)?;

        self.client.retry_after.wait().await;
        self.retry_after.wait().await;
        within_deadline(async {
            let response = self.client.open(request).await?;
            body_or_error(response, &self.retry_after).await
        })
        .await?
    }
}

/// Parses an event that has a version. An event of the type `ERROR` becomes that error.
fn parse_event(line: &[u8]) -> Result<RawEvent<'_>> {
    if line.len() > MAX_REPLY_BYTES {
        let limit = MAX_REPLY_BYTES >> 20;
        return Err(unreadable(format!("it is larger than the limit of {limit} MiB")));
    }
    let event: RawEvent = serde_json::from_slice(line).map_err(unreadable)?;
    if event.r#type == "ERROR" {
        return Err(ApiError::new(event.object.field("code"), event.object.field("message")));
    }
    if event.object.metadata.resource_version.is_empty() {
        return Err(unreadable("it has no resourceVersion"));
    }
    Ok(event)
}

fn unreadable(cause: impl std::fmt::Display) -> ApiError {
    ApiError::internal(format!("cannot read an event from the API server: {cause}"))
}

/// A watch's reply, which has one event on each line.
struct Lines {
    body: Body,
    opened_at: Instant,
    /// What has been received of the lines to come.
    unread: Bytes,
}

impl Lines {
    fn new(body: Body) -> Self {
        Self {
            body,
            opened_at: Instant::now(),
            unread: Bytes::new(),
        }
    }

    /// Returns the next line, or `None` at the reply's end. A line that is over the limit is cut just beyond it.
    async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let mut unread = &self.unread[..];
            let length = unread.read_until(b'\n', &mut line).map_err(unreadable)?;
            self.unread = self.unread.slice(length..);
            if line.ends_with(b"\n") || line.len() > MAX_REPLY_BYTES {
                return Ok(Some(line));
            }
            match self.receive().await? {
                Some(chunk) => self.unread = chunk,
                None => return Ok(None),
            }
        }
    }

    async fn receive(&mut self) -> Result<Option<Bytes>> {
        match timeout_at(self.opened_at + WATCH_DEADLINE, self.body.frame()).await {
            Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
            Ok(Some(Err(error))) => Err(ApiError::no_answer(web::describe_error(&error))),
            Ok(None) => Ok(None),
            Err(_elapsed) => Err(ApiError::no_answer("the watch has gone silent")),
        }
    }
}
