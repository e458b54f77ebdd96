//! The webhook's certificate. It is self-signed, and kept in a Secret that every replica reads and any may renew.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhookConfiguration, WebhookClientConfig};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use rayprism_api::{Kind, ObjectRef};
use rcgen::{CertificateParams, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use url::Url;

use crate::clock::Clock;
use crate::kube::{Api, ApiError, Filter, Patch, Scope, WatchEvent, backoff, web};

const VALID_DAYS: i32 = 365;
const RENEW_AFTER_DAYS: i32 = 240;
const RENEW_AT_ANNOTATION: &str = "rayprism.dev/renew-at";
const HOSTS_ANNOTATION: &str = "rayprism.dev/hosts";
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----\n";
/// How many earlier certificates stay trusted, since each replica moves on in its own time.
const KEPT_CERTIFICATES: usize = 2;
/// This leaves time for every API server to see a new certificate among those that it trusts.
const SWITCH_DELAY: Duration = Duration::from_secs(3);
const CHECK_EVERY: Duration = Duration::from_secs(3600);
/// Only this failure in a row is logged. The first is most often another replica's write, and not worth a warning.
const WARN_AT_FAILURE: u32 = 3;

pub(crate) struct Certificate {
    api: Arc<dyn Api>,
    clock: Clock,
    configuration: ObjectRef,
    secret: ObjectRef,
    current: Mutex<Option<Loaded>>,
}

/// A certificate that is ready to be served.
struct Loaded {
    pem: String,
    acceptor: TlsAcceptor,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("{0} cannot be used")]
    Unusable(ObjectRef),
}

impl Certificate {
    /// `name` is the ValidatingWebhookConfiguration's. The Secret goes in `namespace`.
    pub fn new(api: Arc<dyn Api>, clock: Clock, name: &str, namespace: &str) -> Self {
        Self {
            api,
            clock,
            configuration: Kind::WEBHOOK_CONFIGURATION.named("", name),
            secret: Kind::SECRET.named(namespace, &format!("{name}-tls")),
            current: Mutex::default(),
        }
    }

    /// Returns `None` until there is a certificate.
    pub(super) fn acceptor(&self) -> Option<TlsAcceptor> {
        self.current.lock().as_ref().map(|loaded| loaded.acceptor.clone())
    }

    /// Runs `sync` at once, each hour, and whenever the Secret or the configuration changes. After a failure it tries
    /// again sooner. It never returns.
    pub(super) async fn maintain(&self) {
        let changes = stream::select(self.watch(&self.configuration), self.watch(&self.secret));
        // Events that come together cause one check.
        let mut changes = changes.ready_chunks(16);
        let mut failures = 0;
        loop {
            let pause = match self.sync().await {
                Ok(()) => {
                    failures = 0;
                    CHECK_EVERY
                }
                Err(error) => {
                    failures += 1;
                    if failures == WARN_AT_FAILURE {
                        tracing::warn!(%error, "cannot set up the webhook's certificate; will keep trying");
                    }
                    backoff(failures)
                }
            };
            _ = timeout(pause, changes.next()).await;
        }
    }

    fn watch(&self, target: &ObjectRef) -> BoxStream<'static, Result<WatchEvent, ApiError>> {
        let namespace = if target.namespace.is_empty() {
            None
        } else {
            Some(target.namespace.clone())
        };
        self.api.watch(&Scope {
            kind: target.kind.clone(),
            namespace,
            filter: Filter::Named(target.name.clone()),
        })
    }

    /// Makes sure that the Secret has a fresh certificate and that each `caBundle` holds it, and only then serves it.
    /// If it replaces another, the old one is served for `SWITCH_DELAY` more.
    async fn sync(&self) -> Result<(), Error> {
        let json = self.api.get(&self.configuration).await?;
        let configuration = json
            .parse("")
            .map_err(|_| Error::Unusable(self.configuration.clone()))?;
        let loaded = self.load_or_issue(&configuration).await?;
        self.trust(configuration, &loaded.pem).await?;

        let replaces_another = self
            .current
            .lock()
            .as_ref()
            .is_some_and(|current| current.pem != loaded.pem);
        if replaces_another {
            sleep(SWITCH_DELAY).await;
            tracing::info!("the webhook has a new certificate");
        }
        *self.current.lock() = Some(loaded);
        Ok(())
    }

    /// Returns the Secret's certificate if it is fresh and usable, and otherwise writes a new one to the Secret.
    async fn load_or_issue(&self, configuration: &ValidatingWebhookConfiguration) -> Result<Loaded, Error> {
        let webhooks = configuration.webhooks.iter().flatten();
        let hosts: Vec<_> = webhooks.filter_map(|webhook| host(&webhook.client_config)).collect();
        let stored = self.api.find(&self.secret).await?;
        let stored: Option<Secret> = stored.and_then(|json| json.parse("").ok());
        if let Some(secret) = &stored
            && self.is_fresh(secret, &hosts)
            && let Some(loaded) = load(secret)
        {
            return Ok(loaded);
        }
        let issued = self.issue(&hosts, configuration, stored).await?;
        load(&issued).ok_or_else(|| Error::Unusable(self.secret.clone()))
    }

    /// Returns whether the Secret's certificate is for those hosts, and not yet due to be renewed.
    fn is_fresh(&self, secret: &Secret, hosts: &[String]) -> bool {
        let annotation = |key| secret.metadata.annotations.as_ref()?.get(key);
        let has_same_hosts = annotation(HOSTS_ANNOTATION) == Some(&hosts.join(","));
        let renew_at = annotation(RENEW_AT_ANNOTATION).and_then(|time| time.parse::<Timestamp>().ok());
        has_same_hosts && renew_at.is_some_and(|renew_at| self.clock.now() < renew_at)
    }

    /// Writes a new certificate to the Secret. Of replicas that do so at once, one wins and the others get a conflict.
    async fn issue(
        &self,
        hosts: &[String],
        owner: &ValidatingWebhookConfiguration,
        old: Option<Secret>,
    ) -> Result<Secret, Error> {
        let key = KeyPair::generate()?;
        let certificate = self.params(hosts)?.self_signed(&key)?;
        let Kind { api_version, kind } = Kind::WEBHOOK_CONFIGURATION;
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": self.secret.name,
                "resourceVersion": old.as_ref().map(|old| &old.metadata.resource_version),
                "annotations": {
                    RENEW_AT_ANNOTATION: self.in_days(RENEW_AFTER_DAYS),
                    HOSTS_ANNOTATION: hosts.join(","),
                },
                "ownerReferences": [{
                    "apiVersion": api_version,
                    "kind": kind,
                    "name": owner.metadata.name,
                    "uid": owner.metadata.uid,
                }],
            },
            "stringData": {"tls.crt": certificate.pem(), "tls.key": key.serialize_pem()},
        });
        let written = match old {
            Some(_) => self.api.patch(&self.secret, Patch::Merge, &secret).await?,
            None => self.api.create(&self.secret, &secret).await?,
        };
        written.parse("").map_err(|_| Error::Unusable(self.secret.clone()))
    }

    /// Describes a certificate for those hosts that is valid from yesterday.
    fn params(&self, hosts: &[String]) -> Result<CertificateParams, rcgen::Error> {
        let start_of_day = |time: Timestamp| {
            let date = Offset::UTC.to_datetime(time).date();
            rcgen::date_time_ymd(
                date.year().into(),
                date.month().unsigned_abs(),
                date.day().unsigned_abs(),
            )
        };
        let mut params = CertificateParams::new(hosts)?;
        params.not_before = start_of_day(self.in_days(-1));
        params.not_after = start_of_day(self.in_days(VALID_DAYS));
        Ok(params)
    }

    fn in_days(&self, days: i32) -> Timestamp {
        let span = SignedDuration::from_hours(24) * days;
        self.clock.now().saturating_add(span).unwrap_or(Timestamp::MAX)
    }

    /// Adds the certificate to the `caBundle` of each webhook that lacks it.
    async fn trust(&self, configuration: ValidatingWebhookConfiguration, pem: &str) -> Result<(), ApiError> {
        let mut webhooks = configuration.webhooks.clone().unwrap_or_default();
        for webhook in &mut webhooks {
            add_to_bundle(webhook.client_config.ca_bundle.get_or_insert_default(), pem);
        }
        if configuration.webhooks.as_ref() == Some(&webhooks) {
            return Ok(());
        }
        let version = configuration.metadata.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": webhooks});
        self.api.patch(&self.configuration, Patch::Merge, &patch).await?;
        Ok(())
    }
}

/// Puts a certificate that the bundle lacks at its start, and keeps only the first `KEPT_CERTIFICATES` of the others.
fn add_to_bundle(bundle: &mut ByteString, pem: &str) {
    let trusted = String::from_utf8_lossy(&bundle.0);
    if trusted.contains(pem) {
        return;
    }
    let kept: String = trusted
        .split_inclusive(END_OF_CERTIFICATE)
        .take(KEPT_CERTIFICATES)
        .collect();
    *bundle = ByteString(format!("{pem}{kept}").into());
}

/// Returns the name that the API server expects in a webhook's certificate.
fn host(config: &WebhookClientConfig) -> Option<String> {
    if let Some(service) = &config.service {
        return Some(format!("{}.{}.svc", service.name, service.namespace));
    }
    let url = Url::parse(config.url.as_ref()?).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    Some(host.to_owned())
}

/// Returns `None` unless the Secret holds a certificate and a key that TLS can use.
fn load(secret: &Secret) -> Option<Loaded> {
    let data = secret.data.as_ref()?;
    let certificate_pem = &data.get("tls.crt")?.0;
    let key_pem = &data.get("tls.key")?.0;
    let certificate = CertificateDer::from_pem_slice(certificate_pem).ok()?;
    let key = PrivateKeyDer::from_pem_slice(key_pem).ok()?;

    let builder = ServerConfig::builder_with_provider(Arc::new(web::crypto()));
    let builder = builder.with_safe_default_protocol_versions().ok()?;
    let config = builder
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)
        .ok()?;
    Some(Loaded {
        pem: String::from_utf8(certificate_pem.clone()).ok()?,
        acceptor: TlsAcceptor::from(Arc::new(config)),
    })
}
