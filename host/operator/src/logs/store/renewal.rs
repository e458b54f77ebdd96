//! Credentials that expire, and are fetched again shortly before they do.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use object_store::CredentialProvider;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::kube::Unusable;

/// A credential is renewed this long before it expires, which is longer than a request and its retries take.
const MARGIN: SignedDuration = SignedDuration::from_mins(2);
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Expiring<Credential> {
    pub credential: Credential,
    pub expires_at: Timestamp,
}

/// A source of new credentials.
#[async_trait]
pub(super) trait Issuer: Send + Sync + 'static {
    type Credential: Send + Sync;
    /// The store's name in errors.
    const STORE: &'static str;

    async fn issue(&self) -> Result<Expiring<Self::Credential>, Unusable>;
}

/// Gives `object_store` an issuer's credential, and keeps it until it is about to expire.
pub(super) struct Renewing<I: Issuer> {
    issuer: I,
    latest: Mutex<Option<Expiring<Arc<I::Credential>>>>,
}

impl<I: Issuer> Renewing<I> {
    pub fn new(issuer: I) -> Arc<Self> {
        Arc::new(Self {
            issuer,
            latest: Mutex::new(None),
        })
    }

    async fn issue_in_time(&self) -> Result<Expiring<I::Credential>, Unusable> {
        match timeout(DEADLINE, self.issuer.issue()).await {
            Ok(issued) => issued,
            Err(_elapsed) => Err(format!("no credentials came within {} s", DEADLINE.as_secs()).into()),
        }
    }
}

impl<I: Issuer> fmt::Debug for Renewing<I> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "credentials for {}", I::STORE)
    }
}

#[async_trait]
impl<I: Issuer> CredentialProvider for Renewing<I> {
    type Credential = I::Credential;

    async fn get_credential(&self) -> object_store::Result<Arc<I::Credential>> {
        // The lock is held while a credential is issued, so that concurrent requests share that credential.
        let mut latest = self.latest.lock().await;
        if let Some(latest) = &*latest
            && latest.expires_at.duration_since(Timestamp::now()) > MARGIN
        {
            return Ok(latest.credential.clone());
        }
        let issued = self
            .issue_in_time()
            .await
            .map_err(|cause| object_store::Error::Generic {
                store: I::STORE,
                source: Box::new(cause),
            })?;
        let credential = Arc::new(issued.credential);
        *latest = Some(Expiring {
            credential: credential.clone(),
            expires_at: issued.expires_at,
        });
        Ok(credential)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI64, Ordering};

    use super::*;

    /// Its credentials are numbers. The first lasts a minute, and each later one an hour longer.
    struct Counter(AtomicI64);

    #[async_trait]
    impl Issuer for Counter {
        type Credential = i64;
        const STORE: &'static str = "test";

        async fn issue(&self) -> Result<Expiring<i64>, Unusable> {
            let number = self.0.fetch_add(1, Ordering::Relaxed);
            Ok(Expiring {
                credential: number,
                expires_at: Timestamp::now() + SignedDuration::from_mins(1 + 60 * number),
            })
        }
    }

    #[tokio::test]
    async fn a_credential_is_kept_until_it_is_about_to_expire() {
        let provider = Renewing::new(Counter(AtomicI64::new(0)));
        for expected in [0, 1, 1] {
            assert_eq!(*provider.get_credential().await.unwrap(), expected);
        }
    }
}
