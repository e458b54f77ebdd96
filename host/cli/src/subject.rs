//! Parses the `[KIND/]NAME` by which a command is told which workload is meant.

use anyhow::{Result, bail};
use rayprism_api::Kind;

/// A workload, as the user has named it.
pub struct Subject<'a> {
    /// This is `None` for a bare name, and each command has its own order in which it then tries the kinds.
    pub kind: Option<Kind>,
    pub name: &'a str,
}

impl<'a> Subject<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let Some((kind, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: text });
        };
        let kind = Some(parse_kind(kind)?);
        Ok(Self { kind, name })
    }
}

/// Accepts a kind as kubectl does: in any case, singular or plural, and with or without its version and group.
fn parse_kind(text: &str) -> Result<Kind> {
    let lowercase = text.to_lowercase();
    let without_group = lowercase
        .trim_end_matches(".rayprism.dev")
        .trim_end_matches(".ray.io")
        .trim_end_matches(".v1");
    match without_group {
        "rayjob" | "rayjobs" => Ok(Kind::RAY_JOB),
        "raycluster" | "rayclusters" => Ok(Kind::RAY_CLUSTER),
        "rayservice" | "rayservices" => Ok(Kind::RAY_SERVICE),
        "raycronjob" | "raycronjobs" => Ok(Kind::RAY_CRON_JOB),
        "rayclusterpool" | "rayclusterpools" => Ok(Kind::RAY_CLUSTER_POOL),
        _ => bail!(
            "{text} is neither rayjob nor raycluster, rayservice, raycronjob or rayclusterpool; \
             a namespace goes after -n"
        ),
    }
}
