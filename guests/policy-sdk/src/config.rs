//! Parsing a policy's config so that a mistake in it names its field.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::violation::Violation;

/// Parses the config, and allows no field that `T` lacks: a misspelt setting would be a rule that silently does not
/// hold.
pub(crate) fn parse_strictly<T: DeserializeOwned>(config: Value) -> Result<T, Violation> {
    let mut first_unknown = None;
    let mut note_unknown = |path: serde_ignored::Path| {
        if first_unknown.is_none() {
            // The library writes the step into an `Option` as `?`.
            first_unknown = Some(path.to_string().replace("?.", ""));
        }
    };
    let deserializer = serde_ignored::Deserializer::new(config, &mut note_unknown);
    let parsed = serde_path_to_error::deserialize(deserializer);

    if let Some(path) = first_unknown {
        return Err(Violation::new(config_field(&path), "unknown field"));
    }
    parsed.map_err(|error| {
        let field = config_field(&error.path().to_string());
        Violation::new(field, error.inner().to_string())
    })
}

/// Turns a path inside the config into a violation's field. The path of the whole config is a dot.
fn config_field(path: &str) -> String {
    format!("config.{path}").trim_end_matches('.').to_owned()
}
