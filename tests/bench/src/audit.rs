//! The operator's writes, as the API server logged them.

use std::time::Duration;

use anyhow::Result;

use crate::lab;

/// Longer than either operator holds a write back.
const QUIET: Duration = Duration::from_secs(4);

pub fn log() -> Result<String> {
    Ok(std::fs::read_to_string(lab::file("audit.jsonl")?)?)
}

/// How many there have been, once they have stopped. Refused ones count too.
pub async fn settled_count() -> Result<usize> {
    let size = || anyhow::Ok(lab::file("audit.jsonl")?.metadata()?.len());
    loop {
        let before = size()?;
        tokio::time::sleep(QUIET).await;
        if size()? == before {
            return Ok(log()?.lines().count());
        }
    }
}
