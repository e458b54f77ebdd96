//! Writing, listing and reading the logs in a store.
//!
//! Their paths are stored data: `<namespace>/<job>/<uid>/<attempt>.log`, or `<attempt>.partial.log`.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::{Path, PathPart};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;
use url::Url;

use super::{aws, google};
use crate::kube::{Unusable, web};
use crate::logs::error::{SaveError, SourceError};
use crate::logs::id::LogId;
use crate::ray::Chunks;

/// This is the smallest part that S3 takes. It takes 10,000 parts, so a log may have 48 GiB.
const PART_BYTES: usize = 5 << 20;
/// An upload holds this many parts in memory: one is sent while the next is read.
const PARTS_IN_MEMORY: usize = 2;
const URL_RULE: &str = "must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or file:///FOLDER";

/// How much of a log an object holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    /// Its driver still ran when it was saved, or it is from a copy that may lack a part.
    Partial,
}

impl Extent {
    fn extension(self) -> &'static str {
        match self {
            Self::Whole => "log",
            Self::Partial => "partial.log",
        }
    }

    fn from_extension(extension: &str) -> Option<Self> {
        [Self::Whole, Self::Partial]
            .into_iter()
            .find(|extent| extent.extension() == extension)
    }
}

/// A log that a store has listed.
pub struct StoredLog {
    pub id: LogId,
    /// This is false if its driver still ran when it was saved, or it is from a copy that may lack a part.
    pub is_whole: bool,
    object: ObjectMeta,
}

impl StoredLog {
    /// Reads the path of an object in a job's folder. Returns `None` if it is not a log's.
    fn from_object(namespace: &str, job: &str, object: ObjectMeta) -> Option<Self> {
        let mut from_end = object.location.as_ref().rsplit('/');
        let file = from_end.next()?;
        let uid = from_end.next()?;
        let (attempt, extension) = file.split_once('.')?;
        let is_whole = Extent::from_extension(extension)? == Extent::Whole;
        let id = LogId {
            namespace: namespace.to_owned(),
            job: job.to_owned(),
            uid: uid.to_owned(),
            attempt: attempt.parse().ok()?,
        };
        Some(Self { id, is_whole, object })
    }
}

/// A bucket or a folder that holds whole logs.
pub struct LogStore {
    url: Url,
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
}

impl LogStore {
    /// Sets up the store at that URL, and sends nothing yet.
    ///
    /// The credentials come from the environment, and from the files of the clouds' own tools.
    pub fn open(url: &str) -> Result<Self, Unusable> {
        let url = match Url::parse(url) {
            // The URL is shown in events and ConfigMaps.
            Ok(url) if !may_hold_secret(&url) => url,
            _ => return Err(format!("{URL_RULE}, with no credentials in it").into()),
        };
        let objects = connect(&url)?;
        let prefix = Path::from_url_path(url.path()).map_err(Unusable::from_error)?;
        Ok(Self { url, objects, prefix })
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Returns the logs of every job that has had this name, oldest first. An attempt may have both a partial log and a
    /// whole one.
    pub async fn list(&self, namespace: &str, job: &str) -> Result<Vec<StoredLog>, Unusable> {
        let folder = self.path_of([namespace, job]);
        let mut objects = self.objects.list(Some(&folder));
        let mut logs = Vec::new();
        while let Some(object) = objects.try_next().await.map_err(Unusable::from_error)? {
            logs.extend(StoredLog::from_object(namespace, job, object));
        }
        logs.sort_by_key(|log| (log.object.last_modified, log.id.attempt));
        Ok(logs)
    }

    /// Streams a log. Each part is a request of its own, since a request may take only 30 s in all.
    pub fn read(&self, log: &StoredLog) -> Chunks {
        let objects = self.objects.clone();
        let location = log.object.location.clone();
        let size = log.object.size;
        let read_part = move |start: u64| {
            let objects = objects.clone();
            let location = location.clone();
            let end = size.min(start + PART_BYTES as u64);
            async move { objects.get_range(&location, start..end).await }
        };
        let part_starts = stream::iter((0..size).step_by(PART_BYTES));
        part_starts.then(read_part).map_err(Unusable::from_error).boxed()
    }

    /// Returns the size of a log, if the store has it.
    ///
    /// An account that may only write gets an error whether or not the log is there, so any error counts as no log.
    pub(in crate::logs) async fn size_of(&self, id: &LogId, extent: Extent) -> Option<u64> {
        let object = self.objects.head(&self.log_path(id, extent)).await.ok()?;
        Some(object.size)
    }

    /// Writes a log. Its object appears only once all of `chunks` is in it.
    pub(in crate::logs) async fn upload(
        &self,
        id: &LogId,
        extent: Extent,
        mut chunks: Chunks,
    ) -> Result<(), SaveError> {
        let writer = BufWriter::with_capacity(self.objects.clone(), self.log_path(id, extent), PART_BYTES);
        let mut upload = Upload::new(writer.with_max_concurrency(PARTS_IN_MEMORY));
        let cannot_write =
            |error| SaveError::Destination(format!("cannot write to {}: {}", self.url, Unusable::from_error(error)));
        while let Some(chunk) = chunks.try_next().await.map_err(SourceError::Unreadable)? {
            upload.write(&chunk).await.map_err(cannot_write)?;
        }
        upload.finish().await.map_err(cannot_write)
    }

    fn log_path(&self, id: &LogId, extent: Extent) -> Path {
        let file = format!("{}.{}", id.attempt, extent.extension());
        self.path_of([&id.namespace, &id.job, &id.uid, &file])
    }

    fn path_of<const N: usize>(&self, names: [&str; N]) -> Path {
        self.prefix.parts().chain(names.map(PathPart::from)).collect()
    }
}

fn may_hold_secret(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some() || url.query().is_some()
}

/// Builds the client for the URL's scheme. No connection is made yet.
fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>, Unusable> {
    web::install_crypto();
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(10),
        ..RetryConfig::default()
    };
    match url.scheme() {
        "s3" if url.has_host() => {
            let builder = aws::builder()?.with_url(url.clone()).with_retry(retry);
            Ok(Arc::new(builder.build().map_err(Unusable::from_error)?))
        }
        "gs" if url.has_host() => {
            let builder = google::builder()?.with_url(url.clone()).with_retry(retry);
            Ok(Arc::new(builder.build().map_err(Unusable::from_error)?))
        }
        "az" if url.has_host() => {
            let builder = MicrosoftAzureBuilder::from_env()
                .with_url(url.clone())
                .with_retry(retry);
            Ok(Arc::new(builder.build().map_err(Unusable::from_error)?))
        }
        "file" if !url.has_host() => Ok(Arc::new(LocalFileSystem::new().with_fsync(true))),
        _ => Err(URL_RULE.into()),
    }
}

/// An upload that is aborted if it is dropped unfinished. Its parts would cost money, and be seen by nobody.
struct Upload {
    /// This is `None` only once `finish` or `drop` has taken it.
    writer: Option<BufWriter>,
}

impl Upload {
    fn new(writer: BufWriter) -> Self {
        Self { writer: Some(writer) }
    }

    async fn write(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        match &mut self.writer {
            Some(writer) => writer.write_all(bytes).await,
            None => Ok(()),
        }
    }

    async fn finish(mut self) -> std::io::Result<()> {
        match self.writer.take() {
            Some(mut writer) => writer.shutdown().await,
            None => Ok(()),
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut writer) = self.writer.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move { writer.abort().await });
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::Extent::{Partial, Whole};
    use super::*;

    #[tokio::test]
    async fn only_a_log_that_has_arrived_whole_can_be_found() {
        let folder = tempfile::tempdir().unwrap();
        let store = LogStore::open(Url::from_directory_path(folder.path()).unwrap().as_str()).unwrap();
        let id = |attempt| LogId {
            namespace: "n".into(),
            job: "job".into(),
            uid: "uid".into(),
            attempt,
        };
        let log = Bytes::from_iter((0..=255).cycle().take(2 * PART_BYTES + 1));
        let chunks = |last| stream::iter([Ok(log.clone()), last]).boxed();

        let error = store
            .upload(&id(1), Whole, chunks(Err("the connection broke".into())))
            .await
            .unwrap_err();
        assert_eq!(error.to_string(), "cannot read it from Ray: the connection broke");
        store.upload(&id(2), Partial, chunks(Ok(Bytes::new()))).await.unwrap();
        store.upload(&id(3), Whole, chunks(Ok(Bytes::new()))).await.unwrap();

        let found = store.list("n", "job").await.unwrap();
        assert_eq!(
            Vec::from_iter(found.iter().map(|log| (log.id.clone(), log.is_whole))),
            [(id(2), false), (id(3), true)]
        );
        assert_eq!(
            [store.size_of(&id(2), Whole).await, store.size_of(&id(3), Whole).await],
            [None, Some(log.len() as u64)]
        );
        assert!(store.read(&found[1]).map_ok(Vec::from).try_concat().await.unwrap() == log);
        assert!(folder.path().join("n/job/uid/3.log").exists());
    }

    #[test]
    fn a_url_of_another_kind_or_with_a_secret_is_refused_and_not_quoted() {
        for url in [
            "logs",
            "https://example.com/secret",
            "s3://key:secret@logs",
            "az://logs?sig=secret",
            "file://host/secret",
        ] {
            let error = LogStore::open(url).err().unwrap().0;
            assert!(
                error.starts_with("must be s3://") && !error.contains("secret"),
                "{url}: {error}"
            );
        }
    }
}
