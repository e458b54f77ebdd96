//! The webhook's certificate. It is self-signed, and kept in a Secret that every replica reads and any may renew.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhookConfiguration, WebhookClientConfig};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use rayprism_api::{Kind, ObjectRef};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::clock::Clock;
use crate::kube::{Api, ApiError, Filter, Patch, Scope, backoff};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const VALID_DAYS: i32 = 365;
const RENEW_AFTER_DAYS: i32 = 240;
const RENEW_AT: &str = "rayprism.dev/renew-at";
const HOSTS: &str = "rayprism.dev/hosts";
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----\n";
/// How many earlier certificates stay trusted, since each replica moves on in its own time.
const KEPT_CERTIFICATES: usize = 2;
/// Time for every API server to see a new certificate among those that it trusts.
const SWITCH_DELAY: Duration = Duration::from_secs(3);
const CHECK_EVERY: Duration = Duration::from_secs(3600);

pub(crate) struct Certificate {
    api: Arc<dyn Api>,
    clock: Clock,
    configuration: ObjectRef,
    secret: ObjectRef,
    /// With the certificate's PEM.
    current: Mutex<Option<(String, TlsAcceptor)>>,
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
    /// For the ValidatingWebhookConfiguration of that name. The Secret goes in `namespace`.
    pub fn new(api: Arc<dyn Api>, clock: Clock, name: &str, namespace: &str) -> Self {
        let (configuration, secret) = (
            Kind::WEBHOOK_CONFIGURATION.named("", name),
            Kind::SECRET.named(namespace, &format!("{name}-tls")),
        );
        Self {
            api,
            clock,
            configuration,
            secret,
            current: Mutex::default(),
        }
    }

    /// `None` until there is a certificate.
    pub(super) fn acceptor(&self) -> Option<TlsAcceptor> {
        self.current.lock().as_ref().map(|(_, acceptor)| acceptor.clone())
    }

    /// Runs until it is dropped.
    pub(super) async fn maintain(&self) {
        let watch = |ObjectRef { kind, namespace, name }: &ObjectRef| {
            let namespace = Some(namespace.clone()).filter(|it| !it.is_empty());
            self.api.watch(&Scope {
                kind: kind.clone(),
                namespace,
                filter: Filter::Named(name.clone()),
            })
        };
        let (mut changes, mut failures) = (
            futures::stream::select(watch(&self.configuration), watch(&self.secret)).ready_chunks(16),
            0,
        );
        loop {
            let outcome = self.sync().await;
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            // The first failure is most often another replica's write.
            if let Some(error) = outcome.err().filter(|_| failures == 3) {
                tracing::warn!(%error, "cannot set up the webhook's certificate; will keep trying");
            }
            _ = timeout(
                if failures == 0 { CHECK_EVERY } else { backoff(failures) },
                changes.next(),
            )
            .await;
        }
    }

    async fn sync(&self) -> Result<(), Error> {
        let configuration: ValidatingWebhookConfiguration = self
            .api
            .get(&self.configuration)
            .await?
            .parse("")
            .map_err(|_| Error::Unusable(self.configuration.clone()))?;
        let hosts = configuration
            .webhooks
            .iter()
            .flatten()
            .filter_map(|webhook| host(&webhook.client_config))
            .collect::<Vec<_>>();
        let stored = self
            .api
            .find(&self.secret)
            .await?
            .and_then(|json| json.parse::<Secret>("").ok());
        let (certificate, acceptor) = match stored.as_ref().filter(|it| self.is_fresh(it, &hosts)).and_then(load) {
            Some(loaded) => loaded,
            None => load(&self.issue(hosts, &configuration, stored).await?)
                .ok_or_else(|| Error::Unusable(self.secret.clone()))?,
        };
        self.trust(configuration, &certificate).await?;
        let is_switch = self
            .current
            .lock()
            .as_ref()
            .is_some_and(|(current, _)| *current != certificate);
        if is_switch {
            sleep(SWITCH_DELAY).await;
            tracing::info!("the webhook has a new certificate");
        }
        *self.current.lock() = Some((certificate, acceptor));
        Ok(())
    }

    fn is_fresh(&self, secret: &Secret, hosts: &[String]) -> bool {
        let annotation = |key| secret.metadata.annotations.as_ref()?.get(key);
        let renew_at = annotation(RENEW_AT).and_then(|time| time.parse::<Timestamp>().ok());
        annotation(HOSTS) == Some(&hosts.join(",")) && renew_at.is_some_and(|time| self.clock.now() < time)
    }

    /// Of replicas that renew at once, one wins, and the others get a conflict.
    async fn issue(
        &self,
        hosts: Vec<String>,
        owner: &ValidatingWebhookConfiguration,
        old: Option<Secret>,
    ) -> Result<Secret, Error> {
        let in_days = |days| self.clock.now().saturating_add(DAY * days).unwrap_or(Timestamp::MAX);
        let date = |days| {
            let date = jiff::tz::Offset::UTC.to_datetime(in_days(days)).date();
            rcgen::date_time_ymd(
                date.year().into(),
                date.month().unsigned_abs(),
                date.day().unsigned_abs(),
            )
        };
        let (mut params, key) = (
            rcgen::CertificateParams::new(hosts.clone())?,
            rcgen::KeyPair::generate()?,
        );
        (params.not_before, params.not_after) = (date(-1), date(VALID_DAYS));
        let Kind { api_version, kind } = Kind::WEBHOOK_CONFIGURATION;
        let body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": self.secret.name,
                "resourceVersion": old.as_ref().map(|old| &old.metadata.resource_version),
                "annotations": {RENEW_AT: in_days(RENEW_AFTER_DAYS), HOSTS: hosts.join(",")},
                "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": owner.metadata.name, "uid": owner.metadata.uid}],
            },
            "stringData": {"tls.crt": params.self_signed(&key)?.pem(), "tls.key": key.serialize_pem()},
        });
        let written = match old {
            Some(_) => self.api.patch(&self.secret, Patch::Merge, &body).await?,
            None => self.api.create(&self.secret, &body).await?,
        };
        written.parse("").map_err(|_| Error::Unusable(self.secret.clone()))
    }

    /// Puts the certificate first in each webhook's `caBundle`.
    async fn trust(&self, configuration: ValidatingWebhookConfiguration, certificate: &str) -> Result<(), ApiError> {
        let mut webhooks = configuration.webhooks.clone().unwrap_or_default();
        for WebhookClientConfig { ca_bundle, .. } in webhooks.iter_mut().map(|webhook| &mut webhook.client_config) {
            let trusted = String::from_utf8_lossy(&ca_bundle.get_or_insert_default().0).into_owned();
            if !trusted.contains(certificate) {
                let kept: String = trusted
                    .split_inclusive(END_OF_CERTIFICATE)
                    .take(KEPT_CERTIFICATES)
                    .collect();
                *ca_bundle = Some(ByteString(format!("{certificate}{kept}").into()));
            }
        }
        if Some(&webhooks) != configuration.webhooks.as_ref() {
            let patch =
                json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": webhooks});
            self.api.patch(&self.configuration, Patch::Merge, &patch).await?;
        }
        Ok(())
    }
}

/// The name that the API server expects in the certificate.
fn host(WebhookClientConfig { service, url, .. }: &WebhookClientConfig) -> Option<String> {
    let of_url = || {
        Some(
            url::Url::parse(url.as_ref()?)
                .ok()?
                .host_str()?
                .trim_matches(['[', ']'])
                .to_owned(),
        )
    };
    service
        .as_ref()
        .map(|service| format!("{}.{}.svc", service.name, service.namespace))
        .or_else(of_url)
}

fn load(secret: &Secret) -> Option<(String, TlsAcceptor)> {
    let data = secret.data.as_ref()?;
    let (certificate, key) = (
        &data.get("tls.crt")?.0,
        PrivateKeyDer::from_pem_slice(&data.get("tls.key")?.0).ok()?,
    );
    let builder = ServerConfig::builder_with_provider(Arc::new(crate::kube::web::crypto()))
        .with_safe_default_protocol_versions()
        .ok()?;
    let config = builder
        .with_no_client_auth()
        .with_single_cert(vec![CertificateDer::from_pem_slice(certificate).ok()?], key)
        .ok()?;
    Some((String::from_utf8(certificate.clone()).ok()?, Arc::new(config).into()))
}
