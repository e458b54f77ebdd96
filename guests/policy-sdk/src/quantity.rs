use std::fmt;

use serde::Deserialize;
use serde_json::Value;

/// A Kubernetes quantity, such as `2`, `500m` or `4Gi`. It prints as it was written.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Quantity {
    text: String,
    value: f64,
}

impl Quantity {
    /// In whole units. Two spellings of one amount have the same value.
    pub fn value(&self) -> f64 {
        self.value
    }
}

fn parse(text: &str) -> Option<f64> {
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip((-9..).step_by(3));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..);
    // The exponent is parsed with the number, which rounds once where a product would round twice.
    let decimal = decimal.filter_map(|(suffix, power)| format!("{}e{power}", text.strip_suffix(suffix)?).parse().ok());
    let binary = binary
        .filter_map(|(suffix, power)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * 1024f64.powi(power)));
    text.parse()
        .into_iter()
        .chain(decimal)
        .chain(binary)
        .next()
        .filter(|value| value.is_finite() && *value >= 0.0)
}

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(given: Value) -> Result<Self, String> {
        let text = given.as_str().map_or_else(|| given.to_string(), str::to_owned);
        let value = parse(&text).ok_or_else(|| format!("must be a quantity such as 2, 500m or 4Gi, not {given}"))?;
        Ok(Self { text, value })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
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
