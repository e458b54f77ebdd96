//! Reading the variables by which the clouds' own tools are configured.

/// Returns an environment variable. One that is empty counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
