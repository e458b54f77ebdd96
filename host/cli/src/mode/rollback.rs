//! `rayprism mode rollback`

use anyhow::{Context, Result, ensure};
use rayprism_api::condition::READY;
use rayprism_api::{AttemptRecord, Kind, Meta};
use rayprism_operator::guests::saved;
use rayprism_operator::kube::Patch;
use serde_json::json;

use super::repin::has_attempt;
use crate::guest::rollout::{OperatorLocation, Rollout, replacement};
use crate::installed::Installed;
use crate::live::Live;
use crate::output::print;

/// Have a SubmissionMode serve what it served before, and name the jobs that stay behind
#[derive(clap::Args)]
#[command(
    after_help = "A canary is removed, and a spec that does not load gives way to the last good revision. Otherwise the \
                  revision before the present one serves again, with its config.\n\nExample:\n  rayprism mode rollback MyMode"
)]
pub struct Args {
    /// The SubmissionMode's name, or the mode that it serves
    name: String,
    /// Go back to this saved revision
    #[arg(long, value_name = "REVISION")]
    to: Option<String>,
    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the operator
    #[arg(long, value_name = "SECONDS", default_value = "180")]
    timeout: u64,
    #[command(flatten)]
    operator: OperatorLocation,
}

impl Args {
    pub async fn run(&self) -> Result<()> {
        let client = self.operator.connection.client()?;
        let namespace = self.operator.namespace(&client).await?;
        let live = Live::open(client, None).await?;
        let (api, installed) = (&*live.api, Installed::read(&*live.api).await?);
        let (metadata, spec) = installed.find(&self.name)?;
        let (target, status) = (
            Kind::SUBMISSION_MODE.named("", &metadata.name),
            installed.status(metadata),
        );
        ensure!(!spec.disabled, "{target} is disabled, so it serves nothing");
        let stays = spec.canary.is_some() || !status.conditions.is_true(READY);
        let revision = self.to.as_ref().unwrap_or(if stays {
            &status.revision
        } else {
            &status.previous_revision
        });
        ensure!(
            !revision.is_empty(),
            "{target} has no earlier revision; `rayprism mode remove` deletes it"
        );
        let saved = saved::list(api, &namespace)
            .await?
            .into_iter()
            .find(|saved| saved.revision == *revision);
        let saved = saved.with_context(|| format!("revision {revision} is not saved in the namespace {namespace}"))?;

        if !self.dry_run && spec.canary.is_some() && self.to.is_none() && status.conditions.is_true(READY) {
            api.patch(&target, Patch::Merge, &json!({"spec": {"canary": null}}))
                .await?;
        } else if !self.dry_run {
            // From the saved copy, since a file, a ConfigMap or a tag may hold something else by now.
            let component = saved.component(api, &namespace).await?;
            let signature = saved.signatures(api, &namespace).await?.pop();
            let rollout = Rollout::new(&target, &namespace, &component, signature.as_ref());
            let config = replacement(&json!(spec.config), saved.config.value());
            let spec = json!({"source": rollout.source, "config": config, "canary": null});
            rollout.run(api, spec, true, self.timeout).await?;
        }
        let serves = if self.dry_run { "would serve" } else { "serves" };
        print(format_args!(
            "{target} {serves} {} {} as revision {revision}.",
            spec.mode, saved.version
        ))?;

        for job in live.cache.jobs().iter().filter(|job| has_attempt(job)) {
            let record = AttemptRecord::stored(job).unwrap_or_default();
            if record.submission_mode() == metadata.name && record.revision != *revision {
                let (Meta { namespace, name, .. }, remedy) = (&job.metadata, "To move it: rayprism mode repin --from");
                print(format_args!(
                    "RayJob {namespace}/{name} stays on its revision. {remedy} {}",
                    record.revision
                ))?;
            }
        }
        Ok(())
    }
}
