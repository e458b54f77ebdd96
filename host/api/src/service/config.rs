//! Reading a service's Serve config, and comparing two of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::proxies::check_ports;
use super::resource::RayServiceSpec;
use crate::json::Json;
use crate::validate::Violation;
use crate::yaml;

/// A cluster keeps its config in an annotation, and all of its annotations together may have 256 KiB.
const MAX_CONFIG_BYTES: usize = 200 << 10;
const MAX_CONFIG_NODES: usize = 50_000;

impl RayServiceSpec {
    /// Builds the body for Ray's `PUT /api/serve/applications/`, unless the config is empty. Of what is in it, only the
    /// ports are checked here. Ray checks the rest.
    pub fn serve_config(&self) -> Result<Option<Json>, Violation> {
        let invalid = |message: &str| Violation::new("spec.serveConfigV2", message);
        let documents = yaml::documents_within(&self.serve_config_v2, MAX_CONFIG_NODES);
        let documents = documents.map_err(|error| invalid(&error.to_string()))?;
        let config = match documents.as_slice() {
            [] => return Ok(None),
            [config] if config.is_object() => config,
            _ => return Err(invalid("must be one YAML mapping, with a list of `applications`")),
        };
        check_ports(config).map_err(|message| invalid(&message))?;

        let config = Json::of(config);
        let bytes = config.text().len();
        if bytes > MAX_CONFIG_BYTES {
            let message = format!("has {bytes} bytes as JSON, and may have {MAX_CONFIG_BYTES}");
            return Err(invalid(&message));
        }
        Ok(Some(config))
    }
}

/// Returns `config` with each number of its applications spelled as in `model`, where the two have the same value. A
/// number that is spelled otherwise in `earlier` has been respelled on purpose, and stays as it is.
///
/// Serve hashes the text of an application's arguments, so it would start the replicas anew if `1` became `1.0`.
/// KubeRay sends the first for either, and we send what the author wrote.
pub fn spelled_like(config: &Json, model: &Json, earlier: Option<&Json>) -> Json {
    let mut config = config.value();
    let model = model.value();
    let earlier = earlier.map(Json::value).unwrap_or_default();
    let models = applications_by_name(&model);
    let earlier = applications_by_name(&earlier);
    if let Some(Value::Array(applications)) = config.get_mut("applications") {
        for application in applications {
            let name = name_of(application);
            let model = models.get(name).unwrap_or(&&Value::Null);
            let earlier = earlier.get(name).unwrap_or(&&Value::Null);
            copy_spelling(application, model, earlier);
        }
    }
    Json::of(&config)
}

/// Returns the names of the applications that one config adds to the other, changes, or removes.
pub fn changed_applications(old: &Json, new: &Json) -> BTreeSet<String> {
    let new = new.value();
    let old = old.value();
    let new = applications_by_name(&new);
    let old = applications_by_name(&old);
    old.keys()
        .chain(new.keys())
        .filter(|name| old.get(*name) != new.get(*name))
        .map(|name| (*name).to_owned())
        .collect()
}

/// Returns a config with only those applications of `config` whose names `keep` accepts.
pub fn only_applications(config: &Json, keep: impl Fn(&str) -> bool) -> Json {
    let config = config.value();
    let mut applications = applications_by_name(&config);
    applications.retain(|name, _| keep(name));
    Json::of(&json!({"applications": Vec::from_iter(applications.values())}))
}

fn applications_by_name(config: &Value) -> BTreeMap<&str, &Value> {
    let applications = config["applications"].as_array().into_iter().flatten();
    applications
        .map(|application| (name_of(application), application))
        .collect()
}

fn name_of(application: &Value) -> &str {
    application["name"].as_str().unwrap_or("default")
}

fn copy_spelling(value: &mut Value, model: &Value, earlier: &Value) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                copy_spelling(field, &model[name], &earlier[name]);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                copy_spelling(item, &model[index], &earlier[index]);
            }
        }
        _ if is_respelling(value, model) && !is_respelling(value, earlier) => value.clone_from(model),
        _ => {}
    }
}

/// Returns whether both are the same number, one as an integer and the other as a float.
fn is_respelling(one: &Value, other: &Value) -> bool {
    one.is_f64() != other.is_f64() && one.as_f64() == other.as_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(applications: Value) -> Json {
        Json::of(&json!({"applications": applications}))
    }

    #[test]
    fn a_number_keeps_the_spelling_that_serve_has_unless_its_value_changes() {
        let running = config(json!([
            {"name": "other", "args": {"a": 1.0}},
            {"args": {"a": 1, "b": [2.0], "c": 3, "seed": 9007199254740992_u64}},
        ]));
        let edited = config(json!([{"args": {"a": 1.0, "b": [2, 2], "c": 4.0, "seed": 9007199254740993_u64}}]));
        assert_eq!(
            spelled_like(&edited, &running, None).text(),
            r#"{"applications":[{"args":{"a":1,"b":[2.0,2],"c":4.0,"seed":9007199254740993}}]}"#
        );
    }

    #[test]
    fn a_number_that_the_author_has_respelled_is_sent_so() {
        let running = config(json!([{"args": {"edited": 8.0, "same": 1}}]));
        let earlier = config(json!([{"args": {"edited": 8.0, "same": 1.0}}]));
        let edited = config(json!([{"args": {"edited": 8, "same": 1.0}}]));
        assert_eq!(
            spelled_like(&edited, &running, Some(&earlier)).text(),
            r#"{"applications":[{"args":{"edited":8,"same":1}}]}"#
        );
    }

    #[test]
    fn an_application_has_changed_if_it_is_new_or_edited_or_gone() {
        let old = config(json!([{"name": "same", "n": 1}, {"name": "edited", "n": 1}, {"name": "gone"}]));
        let new = config(json!([{"name": "new"}, {"name": "edited", "n": 2}, {"name": "same", "n": 1}]));
        assert_eq!(
            Vec::from_iter(changed_applications(&old, &new)),
            ["edited", "gone", "new"]
        );
    }
}
