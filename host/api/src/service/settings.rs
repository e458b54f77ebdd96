//! The settings in a RayService's annotations.

use std::fmt::Display;
use std::ops::RangeInclusive;

use http::uri::PathAndQuery;
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::Value;
use strum_macros::Display;

use crate::json::parse_strict;
use crate::object::Meta;
use crate::text::non_empty;
use crate::validate::Violation;
use crate::{keys, yaml};

const SETTINGS: [&str; 4] = [
    keys::CONFIG_UPGRADE,
    keys::PROMOTION_PROBE,
    keys::DRAIN_SECONDS,
    keys::GATEWAY_PORT,
];
/// A key that is at most this many edits from a setting's is taken for a slip. Other keys may be a policy's own.
const MAX_SLIPS: usize = 3;
const MAX_DRAIN_SECONDS: u32 = 86_400;
const MAX_PROBE_BYTES: usize = 64 << 10;
const MAX_PROBE_NODES: usize = 20_000;
const PROBE_EXAMPLE: &str = "{path: /predict, method: POST, body: {text: hello}}";

/// What a service's annotations under `rayprism.dev/` ask for.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceSettings {
    pub config_upgrade: ConfigUpgrade,
    pub promotion_probe: Option<PromotionProbe>,
    /// For how long after its deletion delay an old cluster may go on finishing requests. With 0, it is not drained.
    pub drain_seconds: u32,
    pub gateway_port: u16,
}

/// Where an edit to the Serve config is deployed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConfigUpgrade {
    InPlace,
    NewCluster,
}

/// A request that a cluster must answer with 2xx before it gets any from clients.
#[derive(Clone, Debug, PartialEq)]
pub struct PromotionProbe {
    pub method: ProbeMethod,
    /// The path, with any query.
    pub path: String,
    pub body: String,
}

/// These are the methods that the chart lets the operator send through the API server's proxy.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum ProbeMethod {
    Get,
    Head,
    Post,
    Put,
}

/// A probe as its author writes it.
#[derive(Deserialize)]
struct WrittenProbe {
    path: String,
    method: Option<ProbeMethod>,
    body: Option<Value>,
}

impl Default for ServiceSettings {
    fn default() -> Self {
        Self {
            config_upgrade: ConfigUpgrade::InPlace,
            promotion_probe: None,
            drain_seconds: 900,
            gateway_port: 80,
        }
    }
}

impl ServiceSettings {
    /// Reads the settings, and returns them with what is wrong. A setting that is wrong keeps its default.
    pub fn of(service: &Meta) -> (Self, Vec<Violation>) {
        let mut settings = Self::default();
        let mut violations = Vec::new();
        for (key, text) in service.annotations.iter() {
            if let Err(violation) = settings.read(key, text.trim()) {
                violations.push(violation);
            }
        }
        (settings, violations)
    }

    fn read(&mut self, key: &str, text: &str) -> Result<(), Violation> {
        match key {
            keys::CONFIG_UPGRADE => {
                self.config_upgrade = match text {
                    "InPlace" => ConfigUpgrade::InPlace,
                    "NewCluster" => ConfigUpgrade::NewCluster,
                    _ => return Err(invalid(key, "must be InPlace or NewCluster")),
                };
            }
            keys::PROMOTION_PROBE => self.promotion_probe = Some(read_probe(text)?),
            keys::DRAIN_SECONDS => self.drain_seconds = read_number(key, text, 0..=MAX_DRAIN_SECONDS)?,
            keys::GATEWAY_PORT => self.gateway_port = read_number(key, text, 1..=u16::MAX)?,
            _ => check_spelling(key)?,
        }
        Ok(())
    }
}

/// Refuses a key that is nearly a setting's. To ignore a misspelled probe would promote a cluster unchecked.
fn check_spelling(key: &str) -> Result<(), Violation> {
    let lowercase = key.to_lowercase();
    let is_near = |setting: &&str| strsim::osa_distance(&lowercase, &setting.to_lowercase()) <= MAX_SLIPS;
    match SETTINGS.into_iter().find(is_near) {
        Some(setting) => Err(invalid(key, format_args!("is unknown; did you mean {setting}?"))),
        None => Ok(()),
    }
}

fn read_number<N>(key: &str, text: &str, range: RangeInclusive<N>) -> Result<N, Violation>
where
    N: std::str::FromStr + PartialOrd + Display,
{
    match text.parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        _ => {
            let message = format!("must be a whole number from {} to {}", range.start(), range.end());
            Err(invalid(key, message))
        }
    }
}

fn read_probe(text: &str) -> Result<PromotionProbe, Violation> {
    let key = keys::PROMOTION_PROBE;
    if text.len() > MAX_PROBE_BYTES {
        let message = format!("has {} bytes, and may have {MAX_PROBE_BYTES}", text.len());
        return Err(invalid(key, message));
    }
    let documents = yaml::documents_within(text, MAX_PROBE_NODES).map_err(|error| invalid(key, error))?;
    let written: WrittenProbe = match <[Value; 1]>::try_from(documents) {
        Ok([probe]) if probe.is_object() => parse_strict(probe, &field_of(key))?,
        _ => return Err(invalid(key, format_args!("must be a mapping, such as {PROBE_EXAMPLE}"))),
    };
    check_path(&written.path).map_err(|message| Violation::new(format!("{}.path", field_of(key)), message))?;

    let body = match written.body {
        None => String::new(),
        Some(Value::String(text)) => text,
        Some(json) => json.to_string(),
    };
    let usual_method = if body.is_empty() {
        ProbeMethod::Get
    } else {
        ProbeMethod::Post
    };
    Ok(PromotionProbe {
        method: written.method.unwrap_or(usual_method),
        path: written.path,
        body,
    })
}

fn check_path(path: &str) -> Result<(), &'static str> {
    // The parser drops a fragment, so the result is compared with the text.
    let parsed = match path.parse::<PathAndQuery>() {
        Ok(parsed) if path.starts_with('/') && path.is_ascii() && parsed.as_str() == path => parsed,
        _ => return Err("must begin with /, and be percent-encoded as in a URL"),
    };
    // Through the API server's proxy, such a path would lead out of the Pod, with the operator's rights.
    let decoded = percent_encoding::percent_decode_str(parsed.path()).decode_utf8_lossy();
    if decoded.split('/').any(|segment| segment == "..") {
        return Err("must not have the segment ..");
    }
    Ok(())
}

/// Returns how long the service may take to become ready for the first time, if its annotation sets a limit. The
/// annotation is a number of seconds or a duration such as `10m`, and must be positive.
pub fn initializing_timeout(service: &Meta) -> Result<Option<SignedDuration>, Violation> {
    let Some(text) = non_empty(service.annotation(keys::INITIALIZING_TIMEOUT)) else {
        return Ok(None);
    };
    let timeout = match text.parse() {
        Ok(seconds) => Ok(SignedDuration::from_secs(seconds)),
        Err(_) => text.parse(),
    };
    match timeout {
        Ok(timeout) if timeout.is_positive() => Ok(Some(timeout)),
        _ => Err(invalid(
            keys::INITIALIZING_TIMEOUT,
            "must be a positive duration, such as 10m, or a number of seconds",
        )),
    }
}

fn field_of(key: &str) -> String {
    format!("metadata.annotations.{key}")
}

fn invalid(key: &str, message: impl Display) -> Violation {
    Violation::new(field_of(key), message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StringMap;

    fn read(key: &str, text: &str) -> Result<ServiceSettings, String> {
        let service = Meta {
            annotations: StringMap::from([(key.to_owned(), text.to_owned())]).into(),
            ..Meta::default()
        };
        let (settings, violations) = ServiceSettings::of(&service);
        match violations.first() {
            Some(violation) => Err(violation.to_string()),
            None => Ok(settings),
        }
    }

    fn probe(text: &str) -> String {
        let probe = read(keys::PROMOTION_PROBE, text).unwrap().promotion_probe.unwrap();
        format!("{} {} {}", probe.method, probe.path, probe.body)
    }

    #[test]
    fn a_probe_is_yaml_or_json_and_its_body_is_text_or_json() {
        assert_eq!(probe("path: /a?b=..%20"), "GET /a?b=..%20 ");
        assert_eq!(probe(PROBE_EXAMPLE), r#"POST /predict {"text":"hello"}"#);
        assert_eq!(probe(r#"{"path": "/", "method": "PUT", "body": "a b"}"#), "PUT / a b");
        assert_eq!(probe("\u{feff}path: /\r\nbody: [1]\r\n"), "POST / [1]");
    }

    #[test]
    fn a_bad_setting_is_refused_by_name() {
        let too_large = format!("{{path: /, body: {}}}", "x".repeat(MAX_PROBE_BYTES));
        for (key, text, cause) in [
            (keys::CONFIG_UPGRADE, "newcluster", ": must be InPlace or NewCluster"),
            (keys::DRAIN_SECONDS, "-1", ": must be a whole number from 0 to 86400"),
            (keys::GATEWAY_PORT, "0", ": must be a whole number from 1 to 65535"),
            (keys::PROMOTION_PROBE, "", ": must be a mapping"),
            (keys::PROMOTION_PROBE, "/predict", ": must be a mapping"),
            (keys::PROMOTION_PROBE, "{path: /", ": invalid YAML"),
            (keys::PROMOTION_PROBE, "method: GET", ": missing field `path`"),
            (keys::PROMOTION_PROBE, "{path: /, bdy: x}", ".bdy: unknown field"),
            (
                keys::PROMOTION_PROBE,
                "{path: /, method: FETCH}",
                ".method: unknown variant",
            ),
            (keys::PROMOTION_PROBE, "path: predict", ".path: must begin with /"),
            (
                keys::PROMOTION_PROBE,
                "path: http://elsewhere/",
                ".path: must begin with /",
            ),
            (
                keys::PROMOTION_PROBE,
                r#"path: "/a\r\nHost: b""#,
                ".path: must begin with /",
            ),
            (keys::PROMOTION_PROBE, "path: /a#b", ".path: must begin with /"),
            (keys::PROMOTION_PROBE, "path: /../secrets", ".path: must not have"),
            (keys::PROMOTION_PROBE, "path: /a%2f%2E%2e/b", ".path: must not have"),
            (keys::PROMOTION_PROBE, &too_large, ": has 65553 bytes"),
            ("rayprism.dev/promotion-probe", "path: /", ": is unknown; did you mean"),
            ("rayprism.io/configUpgrade", "NewCluster", ": is unknown; did you mean"),
        ] {
            let error = read(key, text).unwrap_err();
            assert!(
                error.starts_with(&format!("metadata.annotations.{key}{cause}")),
                "{error}"
            );
        }
    }

    #[test]
    fn another_key_is_left_alone() {
        assert_eq!(read("rayprism.dev/team", "a"), Ok(ServiceSettings::default()));
    }
}
