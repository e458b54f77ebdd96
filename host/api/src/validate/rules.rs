//! Collecting violations, each with the full path of its field.

use std::fmt::Display;

use super::violation::Violation;
use crate::text;

pub(super) const NEGATIVE: &str = "must not be negative";

/// Collects the violations below one field.
pub(super) struct Rules<'a> {
    path: String,
    violations: &'a mut Vec<Violation>,
}

impl<'a> Rules<'a> {
    pub fn new(path: &str, violations: &'a mut Vec<Violation>) -> Self {
        Self {
            path: path.to_owned(),
            violations,
        }
    }

    /// Returns the rules for what lies below `field`. Their violations go to the same list.
    pub fn below(&mut self, field: impl Display) -> Rules<'_> {
        Rules {
            path: format!("{}.{field}", self.path),
            violations: self.violations,
        }
    }

    /// Records a violation of `field`.
    pub fn reject(&mut self, field: impl Display, message: impl Display) {
        let path = format_args!("{}.{field}", self.path);
        self.violations.push(Violation::new(path, message));
    }

    /// Checks a name that becomes part of a Service's name.
    pub fn check_name(&mut self, name: &str, max: usize) {
        if name.len() > max {
            self.reject_long_name(name, max);
        } else if !text::is_dns_1035_label(name) {
            let form = "must be lower-case letters, digits and dashes, begin with a letter, and not end with a dash";
            self.reject("name", form);
        }
    }

    pub fn reject_long_name(&mut self, name: &str, max: usize) {
        self.reject("name", format!("has {} characters, and may have {max}", name.len()));
    }
}
