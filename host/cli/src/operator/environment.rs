//! Reads the environment variables by which KubeRay is configured.

use std::num::NonZeroU32;

use anyhow::{Result, bail};
use jiff::SignedDuration;

/// Returns a variable's value. An empty one counts as unset.
pub fn text(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads a switch that is off by default. Only the word `true`, in any case, turns it on.
pub fn is_true(name: &str) -> bool {
    text(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Reads a switch that is on by default. Only the word `false`, in any case, turns it off.
pub fn is_not_false(name: &str) -> bool {
    text(name).is_none_or(|value| !value.eq_ignore_ascii_case("false"))
}

/// Reads a variable as a positive number of seconds. It returns `default` if the variable is unset or empty.
pub fn seconds(name: &str, default: SignedDuration) -> Result<SignedDuration> {
    let Some(value) = text(name) else {
        return Ok(default);
    };
    let Ok(seconds) = value.parse::<NonZeroU32>() else {
        bail!("{name} must be a positive number of seconds, not {value:?}");
    };
    Ok(SignedDuration::from_secs(seconds.get().into()))
}

/// Returns the name of the time zone in `TZ`, without the colon that POSIX allows before it.
pub fn time_zone() -> Option<String> {
    let zone = text("TZ")?;
    Some(zone.trim_start_matches(':').to_owned())
}
