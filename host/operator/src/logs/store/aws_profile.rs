//! Reading a profile from AWS's `config` and `credentials` files, which `object_store` does not read.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::environment::variable;

/// A profile's settings, by their names in lower case.
pub(super) type Settings = BTreeMap<String, String>;

/// Returns the profile's settings from both files, or `None` if neither has it. Those in `credentials` win.
pub(super) fn read_profile(profile: &str) -> Option<Settings> {
    let files = [
        read_file("AWS_CONFIG_FILE", "config"),
        read_file("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
    ];
    let mut merged: Option<Settings> = None;
    for text in files.iter().flatten() {
        if let Some(settings) = parse_section(text, profile) {
            merged.get_or_insert_default().extend(settings);
        }
    }
    merged
}

/// Reads the file that the variable names, or else the one of the usual name in `~/.aws`.
fn read_file(path_variable: &str, usual_name: &str) -> Option<String> {
    let path = match variable(path_variable) {
        Some(path) => PathBuf::from(path),
        None => std::env::home_dir()?.join(".aws").join(usual_name),
    };
    fs::read_to_string(path).ok()
}

/// Returns the settings in the profile's section, except for those that are nested in another setting.
fn parse_section(text: &str, profile: &str) -> Option<Settings> {
    let mut lines = text.lines();
    lines.find(|line| profile_in_heading(line) == Some(profile))?;
    let section = lines.take_while(|line| profile_in_heading(line).is_none());

    let mut settings = Settings::new();
    let mut outer_indent = usize::MAX;
    for line in section {
        let setting = line.trim_start();
        let indent = line.len() - setting.len();
        let is_comment = setting.starts_with(['#', ';']);
        let is_nested = indent > outer_indent;
        if is_comment || is_nested {
            continue;
        }
        if let Some((name, value)) = setting.split_once('=') {
            outer_indent = indent;
            settings.insert(name.trim().to_lowercase(), value.trim().to_owned());
        }
    }
    Some(settings)
}

/// Returns the name in a line such as `[NAME]` or `[profile NAME]`.
fn profile_in_heading(line: &str) -> Option<&str> {
    let (heading, _) = line.trim_start().strip_prefix('[')?.split_once(']')?;
    let name = heading.trim().trim_start_matches("profile ");
    Some(name.trim().trim_matches('"'))
}
