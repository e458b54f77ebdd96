//! Checks what KubeRay's installation leaves in the cluster: its CRDs and its webhooks.

use anyhow::Result;
use rayprism_api::{Kind, Object};
use rayprism_operator::kube::Api;
use serde_json::Value;

use super::report::{Report, Section};
use super::schemas::{CRD, Schemas};
use crate::{live, output};

const WEBHOOK_KINDS: [Kind; 2] = [
    Kind::known("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    Kind::known("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
];

/// Reports the status fields that the installed CRDs lack, the CRDs that could not be read, KubeRay's webhooks, and old
/// stored versions.
pub async fn check(api: &dyn Api, schemas: &Schemas, report: &mut Report) -> Result<()> {
    for line in schemas.missing_status_fields() {
        report.add(Section::OldCrds, line);
    }
    for error in &schemas.errors {
        report.add(Section::Unchecked, error.clone());
    }
    for kind in &WEBHOOK_KINDS {
        check_webhooks(api, kind, report).await?;
    }
    for name in ["rayjobs.ray.io", "rayclusters.ray.io", "rayservices.ray.io"] {
        check_stored_versions(api, name, report).await?;
    }
    Ok(())
}

/// Reports the webhook configurations of that kind which call KubeRay. Without the right to list them, it only warns.
async fn check_webhooks(api: &dyn Api, kind: &Kind, report: &mut Report) -> Result<()> {
    let configurations = match live::list_if_defined(api, kind).await {
        Err(error) if error.code == 403 => {
            output::warning(format_args!("could not look for {}s: {error}", kind.kind));
            return Ok(());
        }
        listed => listed?,
    };
    for configuration in configurations {
        let webhooks: Vec<Value> = configuration.field("webhooks");
        if webhooks.iter().any(calls_kuberay) {
            report.about(&kind.kind, &configuration.metadata).add(
                Section::Unsupported,
                "it calls KubeRay, and would block every write once that has stopped; delete it",
            );
        }
    }
    Ok(())
}

fn calls_kuberay(webhook: &Value) -> bool {
    let service = &webhook["clientConfig"]["service"];
    let (Some(path), Some(name)) = (service["path"].as_str(), service["name"].as_str()) else {
        return false;
    };
    // Kueue's webhooks have the same paths, so only the Service that they call tells KubeRay's apart.
    path.contains("-ray-io-") && !name.contains("kueue")
}

/// Reports a CRD whose objects may still be stored in an old version. The API server would reject our CRD in its place,
/// since ours lacks that version. A CRD that is missing or may not be read is skipped.
async fn check_stored_versions(api: &dyn Api, name: &str, report: &mut Report) -> Result<()> {
    let crd = match api.get(&CRD.named("", name)).await {
        Err(error) if error.is_permanent() => return Ok(()),
        found => Object::parse(CRD, found?.text())?,
    };
    let status: Value = crd.field("status");
    let stored_versions = &status["storedVersions"];
    let has_old_version = stored_versions
        .as_array()
        .is_some_and(|versions| versions.iter().any(|version| version != "v1"));
    if has_old_version {
        let patch = r#"{"status":{"storedVersions":["v1"]}}"#;
        let steps = format!(
            "status.storedVersions is {stored_versions}. Store each object again, and then drop the old version:\n    \
             kubectl get {name} -A -o json | kubectl replace -f -\n    \
             kubectl patch crd {name} --subresource=status --type=merge -p '{patch}'"
        );
        report.about("CRD", &crd.metadata).add(Section::BeforeNewCrds, steps);
    }
    Ok(())
}
