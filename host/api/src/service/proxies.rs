//! The part of a Serve config that Serve reads only as it starts: where its proxies run, and how they listen.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::json::Json;

const FIELDS: [&str; 3] = ["proxy_location", "http_options", "grpc_options"];
const DEFAULT_GRPC_PORT: u16 = 9000;

/// The fields `proxy_location`, `http_options` and `grpc_options` of a config, as its author wrote them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProxyOptions(Value);

/// The ports that a config chooses. A cluster keeps them in an annotation, so add only optional fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServePorts {
    /// This is set only if the config names the port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<u16>,
    /// This is set if the config turns gRPC on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc: Option<u16>,
}

impl ProxyOptions {
    pub fn of(config: &Json) -> Self {
        let config = config.value();
        Self(FIELDS.into_iter().map(|field| (field, config[field].clone())).collect())
    }

    /// Returns whether Serve runs a proxy on each worker that has a replica.
    pub fn workers_have_proxies(&self) -> bool {
        !matches!(self.0["proxy_location"].as_str(), Some("HeadOnly" | "Disabled"))
    }

    pub fn ports(&self) -> ServePorts {
        let grpc = &self.0["grpc_options"];
        let has_grpc = grpc["grpc_servicer_functions"].get(0).is_some();
        ServePorts {
            http: port_number(&self.0["http_options"]["port"]),
            grpc: has_grpc.then(|| port_number(&grpc["port"]).unwrap_or(DEFAULT_GRPC_PORT)),
        }
    }

    /// Returns whether this field of a config is one of the options.
    pub fn has_field(field: &str) -> bool {
        FIELDS.contains(&field)
    }

    /// Removes a `keep_alive_timeout_s` that is the default of some Ray, unless `authored` names one. Serve writes it
    /// out when it reports its options.
    pub fn without_implied_keep_alive(mut self, authored: &Self) -> Self {
        let path = "/http_options/keep_alive_timeout_s";
        if authored.0.pointer(path).is_none()
            && let Some(seconds) = self.0.pointer_mut(path)
            && matches!(seconds.as_u64(), Some(5 | 90))
        {
            *seconds = Value::Null;
        }
        self
    }

    /// Replaces the HTTP port, if the options name one.
    pub fn with_http_port(mut self, port: u16) -> Self {
        if let Some(named) = self.0.pointer_mut("/http_options/port") {
            *named = json!(port);
        }
        self
    }

    /// Returns `config` with these options in place of its own.
    pub fn put_into(&self, config: &Json) -> Json {
        let mut config = config.value();
        if let Some(fields) = config.as_object_mut() {
            for field in FIELDS {
                match &self.0[field] {
                    Value::Null => fields.remove(field),
                    value => fields.insert(field.to_owned(), value.clone()),
                };
            }
        }
        Json::of(&config)
    }

    /// Returns a form that is the same for all spellings of these options. Clusters store its hash, so it must not
    /// change.
    pub fn canonical(&self) -> Value {
        let defaults = json!({
            "proxy_location": "EveryNode",
            "http_options": {"host": "0.0.0.0", "port": 8000.0, "root_path": ""},
            "grpc_options": {"port": 9000.0, "grpc_servicer_functions": []},
        });
        without_defaults(&self.0, &defaults)
    }
}

/// Returns the value with each number as a float, or null if nothing in it differs from `default`.
fn without_defaults(value: &Value, default: &Value) -> Value {
    let value = match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Object(fields) => {
            let mut kept = Map::new();
            for (name, field) in fields {
                let field = without_defaults(field, &default[name]);
                if !field.is_null() {
                    kept.insert(name.clone(), field);
                }
            }
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        other => other.clone(),
    };
    if value == *default { Value::Null } else { value }
}

/// Checks the ports that a config names, since Services and probes are made from them.
pub(super) fn check_ports(config: &Value) -> Result<(), String> {
    for options in ["http_options", "grpc_options"] {
        let port = &config[options]["port"];
        if !port.is_null() && port_number(port).is_none() {
            return Err(format!("{options}.port must be a whole number from 1 to 65535"));
        }
    }
    Ok(())
}

/// Reads a port as Serve does, which also takes `"9000"` and `9000.0`.
fn port_number(port: &Value) -> Option<u16> {
    let text = match port {
        Value::String(text) => text.clone(),
        number => number.as_f64()?.to_string(),
    };
    text.parse().ok().filter(|port| *port > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(config: Value) -> ProxyOptions {
        ProxyOptions::of(&Json::of(&config))
    }

    #[test]
    fn writing_out_a_default_is_no_change() {
        let spelled_out = json!({
            "proxy_location": "EveryNode",
            "http_options": {"host": "0.0.0.0", "port": 8000, "request_timeout_s": null},
            "grpc_options": {"port": 9000, "grpc_servicer_functions": []},
        });
        assert_eq!(options(spelled_out).canonical(), Value::Null);
        assert_eq!(ProxyOptions::default().canonical(), Value::Null);
        let timeout = json!({"http_options": {"port": 8000, "request_timeout_s": 5}, "applications": []});
        assert_eq!(
            options(timeout).canonical().to_string(),
            r#"{"http_options":{"request_timeout_s":5.0}}"#
        );
    }

    #[test]
    fn a_port_is_read_as_serve_reads_it_or_refused() {
        for port in [json!(9000), json!(9000.0), json!("9000")] {
            assert_eq!(
                options(json!({"http_options": {"port": port}})).ports().http,
                Some(9000)
            );
        }
        for port in [json!(0), json!(65536), json!(80.5), json!("http"), json!([80])] {
            let error = check_ports(&json!({"grpc_options": {"port": port}})).unwrap_err();
            assert!(error.starts_with("grpc_options.port must be"), "{error}");
        }
    }

    #[test]
    fn grpc_has_a_port_only_if_it_has_a_servicer() {
        assert_eq!(options(json!({"grpc_options": {"port": 9001}})).ports().grpc, None);
        let served = json!({"grpc_options": {"grpc_servicer_functions": ["shop.add"]}});
        assert_eq!(options(served).ports().grpc, Some(9000));
    }
}
