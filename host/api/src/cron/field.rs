//! One of the five fields of a cron schedule, such as `*/5` or `mon-fri`.

use crate::text::keep_start;

/// What one of the five fields may hold.
pub(super) struct Unit {
    /// What an error calls the field.
    noun: &'static str,
    min: u8,
    max: u8,
    /// The names that stand for the values from `min` on.
    names: &'static [&'static str],
}

pub(super) const MINUTES: Unit = Unit::new("minute", 0, 59, &[]);
pub(super) const HOURS: Unit = Unit::new("hour", 0, 23, &[]);
pub(super) const DAYS: Unit = Unit::new("day", 1, 31, &[]);
pub(super) const MONTHS: Unit = Unit::new("month", 1, 12, &MONTH_NAMES);
pub(super) const WEEKDAYS: Unit = Unit::new("weekday", 0, 6, &WEEKDAY_NAMES);

const MONTH_NAMES: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAY_NAMES: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

impl Unit {
    const fn new(noun: &'static str, min: u8, max: u8, names: &'static [&'static str]) -> Self {
        Self { noun, min, max, names }
    }

    /// Reads a name or a number, if it is within bounds.
    fn value(&self, word: &str) -> Option<u8> {
        let values = self.min..=self.max;
        for (value, name) in values.clone().zip(self.names) {
            if name.eq_ignore_ascii_case(word) {
                return Some(value);
            }
        }
        word.parse().ok().filter(|value| values.contains(value))
    }
}

/// The values that a field matches.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Field {
    /// A bit for each value.
    values: u64,
    /// Whether it was written as `*`, which for the day and the weekday is more than having every value.
    pub is_unrestricted: bool,
}

impl Field {
    pub fn has(self, value: i8) -> bool {
        self.values & (1 << value) != 0
    }

    /// Parses a list of items with commas between them.
    pub fn parse(text: &str, unit: &Unit) -> Result<Self, String> {
        let Unit { noun, min, max, .. } = unit;
        // KubeRay's parser skips empty items, as in `9,17,`.
        let items: Vec<_> = text.split(',').filter(|item| !item.is_empty()).collect();
        if items.is_empty() {
            return Err(format!("the {noun} {:?} has no value", keep_start(text, 32)));
        }
        let mut field = Self::default();
        for item in items {
            let Some(parsed) = Self::parse_item(item, unit) else {
                let item = keep_start(item, 32);
                return Err(format!(
                    "the {noun} {item:?} is not a value, a range or a step within {min}-{max}"
                ));
            };
            field.values |= parsed.values;
            field.is_unrestricted |= parsed.is_unrestricted;
        }
        Ok(field)
    }

    /// Parses a wildcard, a value or a range, each of which may have a `/step` after it. A single value with a step,
    /// such as `5/10`, runs from that value to the unit's maximum.
    fn parse_item(item: &str, unit: &Unit) -> Option<Self> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok()?)),
            None => (item, None),
        };
        // KubeRay's parser ignores the end of a range that starts with a wildcard.
        let is_wildcard = matches!(range.split('-').next(), Some("*" | "?"));
        let values = match range.split_once('-') {
            _ if is_wildcard => unit.min..=unit.max,
            Some((first, last)) => unit.value(first)?..=unit.value(last)?,
            None if step.is_some() => unit.value(range)?..=unit.max,
            None => unit.value(range)?..=unit.value(range)?,
        };
        let step = step.unwrap_or(1);
        if step == 0 || values.is_empty() {
            return None;
        }
        Some(Self {
            values: values.step_by(step).fold(0, |bits, value| bits | 1 << value),
            is_unrestricted: is_wildcard && step == 1,
        })
    }
}
