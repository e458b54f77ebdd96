//! The object store for whole logs. Their paths are stored data: `<namespace>/<job>/<uid>/<attempt>.log`.

mod aws;
mod google;
mod renewal;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::{Path, PathPart};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::LogId;
use crate::kube::{Unusable, web};
use crate::ray::Chunks;

/// The least that S3 takes. It takes 10,000 parts, so a log may have 48 GiB.
const PART_BYTES: usize = 5 << 20;
/// Of one upload, in memory: one is sent while the next is read.
const PARTS: usize = 2;

pub struct LogStore {
    url: Url,
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
}

pub struct StoredLog {
    pub id: LogId,
    /// False if its driver still ran when it was saved, or it is from a copy that may lack a part.
    pub is_whole: bool,
    object: ObjectMeta,
}

impl LogStore {
    /// The credentials come from the environment, and from the files of the clouds' own tools. Nothing is sent yet.
    pub fn open(url: &str) -> Result<Self, Unusable> {
        let form = "must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or file:///FOLDER";
        // It is shown in events and ConfigMaps.
        let has_no_secret = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
        let url = Url::parse(url)
            .ok()
            .filter(has_no_secret)
            .ok_or_else(|| format!("{form}, with no credentials in it"))?;
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        _ = web::crypto().install_default();
        let objects: Arc<dyn ObjectStore> = match (url.scheme(), url.has_host()) {
            ("s3", true) => Arc::new(
                aws::builder()?
                    .with_url(url.clone())
                    .with_retry(retry)
                    .build()
                    .map_err(explain)?,
            ),
            ("gs", true) => Arc::new(
                google::builder()?
                    .with_url(url.clone())
                    .with_retry(retry)
                    .build()
                    .map_err(explain)?,
            ),
            ("az", true) => Arc::new(
                MicrosoftAzureBuilder::from_env()
                    .with_url(url.clone())
                    .with_retry(retry)
                    .build()
                    .map_err(explain)?,
            ),
            ("file", false) => Arc::new(LocalFileSystem::new().with_fsync(true)),
            _ => return Err(form.into()),
        };
        let prefix = Path::from_url_path(url.path()).map_err(explain)?;
        Ok(Self { url, objects, prefix })
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    fn below<const N: usize>(&self, names: [&str; N]) -> Path {
        self.prefix.parts().chain(names.map(PathPart::from)).collect()
    }

    fn path(
        &self,
        LogId {
            namespace,
            job,
            uid,
            attempt,
        }: &LogId,
        is_whole: bool,
    ) -> Path {
        self.below([
            namespace,
            job,
            uid,
            &format!("{attempt}.{}", if is_whole { "log" } else { "partial.log" }),
        ])
    }

    /// An account that may only write is refused whether or not the log is there, so a failure counts as none.
    pub(super) async fn size_of(&self, id: &LogId, is_whole: bool) -> Option<u64> {
        self.objects
            .head(&self.path(id, is_whole))
            .await
            .ok()
            .map(|object| object.size)
    }

    /// The object appears only once all of `chunks` is in it.
    pub(super) async fn upload(&self, id: &LogId, is_whole: bool, mut chunks: Chunks) -> Result<(), Unusable> {
        let writer = BufWriter::with_capacity(self.objects.clone(), self.path(id, is_whole), PART_BYTES);
        let mut upload = Upload(Some(writer.with_max_concurrency(PARTS)));
        let of_store = |error| format!("cannot write to {}: {}", self.url, explain(error));
        while let Some((chunk, writer)) = chunks
            .try_next()
            .await
            .map_err(super::saving::of_ray)?
            .zip(upload.0.as_mut())
        {
            writer.write_all(&chunk).await.map_err(of_store)?;
        }
        if let Some(mut writer) = upload.0.take() {
            writer.shutdown().await.map_err(of_store)?;
        }
        Ok(())
    }

    /// Those of every job that has had this name, oldest first.
    pub async fn list(&self, namespace: &str, job: &str) -> Result<Vec<StoredLog>, Unusable> {
        let read = |object: ObjectMeta| {
            let (folder, file) = object.location.as_ref().rsplit_once('/')?;
            let (attempt, ending) = file
                .split_once('.')
                .filter(|(_, it)| ["log", "partial.log"].contains(it))?;
            let (uid, attempt) = (folder.rsplit('/').next()?.to_owned(), attempt.parse().ok()?);
            let id = LogId {
                namespace: namespace.to_owned(),
                job: job.to_owned(),
                uid,
                attempt,
            };
            Some(StoredLog {
                id,
                is_whole: ending == "log",
                object,
            })
        };
        let objects: Vec<_> = self
            .objects
            .list(Some(&self.below([namespace, job])))
            .try_collect()
            .await
            .map_err(explain)?;
        let mut logs: Vec<_> = objects.into_iter().filter_map(read).collect();
        logs.sort_by_key(|log| (log.object.last_modified, log.id.attempt));
        Ok(logs)
    }

    pub fn read(&self, log: &StoredLog) -> Chunks {
        let (objects, ObjectMeta { location, size, .. }) = (self.objects.clone(), log.object.clone());
        // In parts, since a request has 30 s in all.
        let read_part = move |start: u64| {
            let (objects, location) = (objects.clone(), location.clone());
            async move {
                objects
                    .get_range(&location, start..size.min(start + PART_BYTES as u64))
                    .await
                    .map_err(explain)
            }
        };
        futures::stream::iter((0..size).step_by(PART_BYTES))
            .then(read_part)
            .boxed()
    }
}

/// An environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn explain(error: impl std::error::Error + 'static) -> Unusable {
    web::explain(&error).into()
}

/// One that is dropped unfinished asks the store to drop its parts, which would cost money and be seen by nobody.
struct Upload(Option<BufWriter>);

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(mut writer), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { writer.abort().await });
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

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
        let chunks = |last| futures::stream::iter([Ok(log.clone()), last]).boxed();

        let error = store
            .upload(&id(1), true, chunks(Err("the connection broke".into())))
            .await
            .unwrap_err();
        assert_eq!(error.0, "cannot read it from Ray: the connection broke");
        store.upload(&id(2), false, chunks(Ok(Bytes::new()))).await.unwrap();
        store.upload(&id(3), true, chunks(Ok(Bytes::new()))).await.unwrap();

        let found = store.list("n", "job").await.unwrap();
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| (it.id.clone(), it.is_whole))),
            [(id(2), false), (id(3), true)]
        );
        assert_eq!(
            [store.size_of(&id(2), true).await, store.size_of(&id(3), true).await],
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
