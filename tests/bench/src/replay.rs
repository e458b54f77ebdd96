//! An operator's writes, made again by a client that has nothing to decide or wait for.

use std::collections::HashMap;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_operator::kube::{Api, Patch};
use serde_json::{Value, json};

use crate::audit::Write;
use crate::stage::{CLIENTS, NAMESPACE};

/// Creates each job, and then makes the writes that were made for it, in their order.
pub async fn replay(api: &dyn Api, jobs: &[Value], writes: &[Write]) -> Result<()> {
    let replay_job = async |manifest: &Value| {
        let name = manifest["metadata"]["name"].as_str().context("a job has no name")?;
        let mut player = Player {
            api,
            uids: HashMap::new(),
        };
        player
            .create(Kind::RAY_JOB.named(NAMESPACE, name), manifest.clone())
            .await?;
        for write in writes.iter().filter(|write| write.name().starts_with(name)) {
            player
                .play(write)
                .await
                .with_context(|| format!("cannot {} {} again", write.verb, write.name()))?;
        }
        anyhow::Ok(())
    };
    stream::iter(jobs)
        .map(Ok)
        .try_for_each_concurrent(CLIENTS, &replay_job)
        .await
}

struct Player<'a> {
    api: &'a dyn Api,
    /// Of the objects that it has made, by kind and name.
    uids: HashMap<(String, String), String>,
}

impl Player<'_> {
    async fn play(&mut self, write: &Write) -> Result<()> {
        let (mut target, mut body) = (
            write.target().context("its kind is unknown")?,
            write.request_object.clone(),
        );
        match (write.verb.as_str(), &mut body) {
            ("delete", options) => {
                let foreground = options["propagationPolicy"] == "Foreground";
                self.api
                    .delete(&target, self.uid(&target.kind.kind, &target.name)?, foreground)
                    .await?
            }
            ("create", _) => {
                // Events outlast what they are about.
                if target.kind == Kind::EVENT {
                    target.name.push('0');
                    body["metadata"]["name"] = json!(target.name);
                }
                self.create(target, body).await?
            }
            (_, Value::Array(operations)) => {
                operations.retain(|operation| operation["path"] != "/metadata/resourceVersion");
                self.api.patch(&target, Patch::Status, &body).await?;
            }
            _ => {
                let how = if body["kind"].is_string() {
                    Patch::Apply
                } else {
                    Patch::Merge
                };
                self.api.patch(&target, how, &self.renew(body)?).await?;
            }
        }
        Ok(())
    }

    async fn create(&mut self, target: ObjectRef, body: Value) -> Result<()> {
        let created = self.api.create(&target, &self.renew(body)?).await?.value();
        let uid = created["metadata"]["uid"].as_str().context("an object has no UID")?;
        self.uids
            .insert((target.kind.kind.to_string(), target.name), uid.to_owned());
        Ok(())
    }

    /// Drops the preconditions, and points to this run's owners.
    fn renew(&self, mut body: Value) -> Result<Value> {
        let metadata = body["metadata"].as_object_mut().context("a write has no metadata")?;
        metadata.retain(|field, _| !["uid", "resourceVersion"].contains(&field.as_str()));
        for owner in metadata
            .get_mut("ownerReferences")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            let text = |field| owner[field].as_str().unwrap_or_default();
            owner["uid"] = json!(self.uid(text("kind"), text("name"))?);
        }
        Ok(body)
    }

    fn uid(&self, kind: &str, name: &str) -> Result<&String> {
        self.uids
            .get(&(kind.to_owned(), name.to_owned()))
            .with_context(|| format!("{kind} {name} was never made"))
    }
}
