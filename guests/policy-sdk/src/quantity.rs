//! Kubernetes' amounts of a resource.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

/// Each suffix, with the power of 10 that it stands for.
const DECIMAL_SUFFIXES: [(&str, i32); 9] = [
    ("n", -9),
    ("u", -6),
    ("m", -3),
    ("k", 3),
    ("M", 6),
    ("G", 9),
    ("T", 12),
    ("P", 15),
    ("E", 18),
];
/// Each suffix, with the power of 1024 that it stands for.
const BINARY_SUFFIXES: [(&str, i32); 6] = [("Ki", 1), ("Mi", 2), ("Gi", 3), ("Ti", 4), ("Pi", 5), ("Ei", 6)];

/// A Kubernetes quantity, such as `2`, `500m` or `4Gi`. It prints as it was written.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Quantity {
    text: String,
    value: f64,
}

impl Quantity {
    /// Returns the amount in whole units. Two spellings of one amount have the same value.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Multiplies the amount, to a thousandth of its unit: twice `4Gi` is `8Gi`.
    ///
    /// Fails if the factor is negative or not finite.
    pub fn times(&self, factor: f64) -> Result<Self, String> {
        let number = self
            .text
            .trim_end_matches(|character: char| character.is_ascii_alphabetic());
        let suffix = &self.text[number.len()..];
        let product = number.parse().unwrap_or(f64::NAN) * factor;
        let rounded = (product * 1000.0).round() / 1000.0;
        Self::try_from(Value::String(format!("{rounded}{suffix}")))
    }
}

/// Returns the value of a quantity that is finite and not negative.
fn parse(text: &str) -> Option<f64> {
    let value = parse_any(text)?;
    (value.is_finite() && value >= 0.0).then_some(value)
}

/// Returns the value of a number with or without a suffix, even if it is negative or not finite.
fn parse_any(text: &str) -> Option<f64> {
    if let Ok(value) = text.parse() {
        return Some(value);
    }
    for (suffix, exponent) in DECIMAL_SUFFIXES {
        if let Some(number) = text.strip_suffix(suffix) {
            // The exponent is parsed with the number, which rounds once where a product would round twice.
            return format!("{number}e{exponent}").parse().ok();
        }
    }
    for (suffix, exponent) in BINARY_SUFFIXES {
        if let Some(number) = text.strip_suffix(suffix) {
            let number: f64 = number.parse().ok()?;
            return Some(number * 1024f64.powi(exponent));
        }
    }
    None
}

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(given: Value) -> Result<Self, String> {
        let text = match &given {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        match parse(&text) {
            Some(value) => Ok(Self { text, value }),
            None => Err(format!("must be a quantity such as 2, 500m or 4Gi, not {given}")),
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[test]
fn a_product_keeps_its_unit() {
    let times = |text: &str, factor| {
        Quantity::try_from(Value::from(text))?
            .times(factor)
            .map(|it| it.to_string())
    };
    assert_eq!(times("4Gi", 2.0).unwrap(), "8Gi");
    assert_eq!(times("1.1G", 3.0).unwrap(), "3.3G");
    assert_eq!(times("2e3", 1.5).unwrap(), "3000");
    assert!(times("1Gi", -1.0).is_err());
}

#[test]
fn spellings_of_one_amount_are_equal() {
    for (one, other) in [
        ("300m", "0.3"),
        ("1Gi", "1024Mi"),
        ("1.5Ki", "1536"),
        ("2e3", "2k"),
        ("1E", "1e18"),
    ] {
        assert_eq!(parse(one), Some(parse(other).unwrap()), "{one}");
    }
    assert_eq!(["", "-1", "inf", "NaN", "4GB", "m", "true"].map(parse), [None; 7]);
}
