//! Arithmetic on Kubernetes quantities, such as `500m` and `2Gi`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

const NANO: i128 = 1_000_000_000;
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A quantity, exact to 10⁻⁹ as in Kubernetes. Sums saturate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    nanos: i128,
    /// Whether it was written with a binary suffix, and so prints with one.
    binary: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a quantity such as 2, 500m or 4Gi")]
pub struct InvalidQuantity(String);

impl Amount {
    /// More than anything can be given.
    pub const HUGE: Self = Self {
        nanos: NANO * 9_000_000_000_000_000_000,
        binary: false,
    };

    /// What does not parse counts as nothing: validation has reported it.
    pub fn of(quantity: &Quantity) -> Self {
        quantity.0.parse().unwrap_or_default()
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    /// The amount in whole units, rounded up.
    pub fn ceil(self) -> i128 {
        self.nanos.saturating_add(NANO - 1).div_euclid(NANO)
    }

    pub fn as_f64(self) -> f64 {
        self.nanos as f64 / NANO as f64
    }

    pub fn times(self, count: u64) -> Self {
        Self {
            nanos: self.nanos.saturating_mul(count.into()),
            ..self
        }
    }

    pub fn plus(self, other: Self) -> Self {
        let binary = if self.is_zero() { other.binary } else { self.binary };
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
            binary,
        }
    }

    pub fn max(self, other: Self) -> Self {
        if other.nanos > self.nanos { other } else { self }
    }

    pub fn exceeds(self, other: Self) -> bool {
        self.nanos > other.nanos
    }

    pub fn quantity(self) -> Quantity {
        Quantity(self.to_string())
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let digits_end = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(digits_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let mut digits: i128 = format!("{whole}{fraction}").parse().ok()?;

        let binary = BINARY.iter().position(|unit| *unit == suffix);
        let exponent = match (binary, DECIMAL.iter().position(|unit| *unit == suffix)) {
            (Some(index), _) => {
                digits = digits.checked_mul(1 << (10 * (index + 1)))?;
                9
            }
            (None, Some(index)) => 3 * index as i32,
            (None, None) => i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?) + 9,
        } - i32::try_from(fraction.len()).ok()?;

        let scale = 10i128.checked_pow(exponent.unsigned_abs())?;
        let nanos = if exponent >= 0 {
            digits.checked_mul(scale)?
        } else {
            digits.checked_add(scale - 1)? / scale
        };
        Some(Self {
            nanos: if text.starts_with('-') { -nanos } else { nanos },
            binary: binary.is_some(),
        })
    }
}

impl FromStr for Amount {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or_else(|| InvalidQuantity(text.to_owned()))
    }
}

/// The canonical form: a whole number, with the largest suffix that loses nothing.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        let binary = BINARY
            .iter()
            .zip(1..)
            .map(|(suffix, power)| (suffix, NANO << (10 * power)));
        let decimal = DECIMAL
            .iter()
            .zip(0..)
            .map(|(suffix, power)| (suffix, 1000i128.pow(power)));
        let fitting = decimal
            .chain(binary.filter(|_| self.binary))
            .filter(|(_, unit)| self.nanos % unit == 0);
        let (suffix, unit) = fitting.last().unwrap_or((&"n", 1));
        write!(f, "{}{suffix}", self.nanos / unit)
    }
}

/// Amounts by resource name.
#[derive(Clone, Debug, Default)]
pub struct Resources(pub BTreeMap<String, Amount>);

impl Resources {
    /// What a Pod's containers ask for: each one's request, or else its limit.
    pub fn of_pod(template: &k8s_openapi::api::core::v1::PodTemplateSpec) -> Self {
        let mut sum = Self::default();
        let containers = template.spec.iter().flat_map(|spec| &spec.containers);
        for resources in containers.filter_map(|container| container.resources.as_ref()) {
            let asked = resources.limits.iter().chain(&resources.requests).flatten();
            sum.add(
                &Self(
                    asked
                        .map(|(name, quantity)| (name.clone(), Amount::of(quantity)))
                        .collect(),
                ),
                1,
            );
        }
        sum
    }

    pub fn add(&mut self, other: &Self, count: u64) {
        for (name, amount) in &other.0 {
            let total = self.0.entry(name.clone()).or_default();
            *total = total.plus(amount.times(count));
        }
    }

    /// Raises each amount to at least the other's.
    pub fn raise_to(&mut self, other: &Self) {
        for (name, amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = own.max(*amount);
        }
    }

    /// The sum over the resources whose names `select` accepts.
    pub fn total(&self, select: impl Fn(&str) -> bool) -> Amount {
        self.0
            .iter()
            .filter(|(name, _)| select(name))
            .fold(Amount::default(), |sum, (_, amount)| sum.plus(*amount))
    }

    pub fn quantities(&self) -> BTreeMap<String, Quantity> {
        self.0
            .iter()
            .map(|(name, amount)| (name.clone(), amount.quantity()))
            .collect()
    }
}

/// Whether a resource name means a GPU, or a MIG slice of one.
pub fn is_gpu(name: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let slice = name
        .split_once("nvidia.com/mig-")
        .and_then(|(_, size)| size.strip_suffix("gb")?.split_once("g."));
    name.ends_with("gpu") || slice.is_some_and(|(units, memory)| is_number(units) && is_number(memory))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quantities_print_in_canonical_form() {
        let cases = [
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1.5Gi", "1536Mi"),
            ("1e3", "1k"),
            ("2048", "2048"),
        ];
        for (text, canonical) in cases
            .into_iter()
            .chain([("1E", "1E"), ("0Gi", "0"), ("-.1", "-100m"), ("0.1n", "1n")])
        {
            assert_eq!(text.parse::<Amount>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn what_is_not_a_quantity_is_refused() {
        for text in ["", "Gi", "1GB", "1..2", "1 Gi", "1e999", "--1", "1e"] {
            assert!(text.parse::<Amount>().is_err(), "{text}");
        }
    }

    #[test]
    fn mig_slices_are_gpus() {
        assert!(is_gpu("amd.com/gpu") && is_gpu("nvidia.com/mig-1g.10gb"));
        assert!(!is_gpu("nvidia.com/mig-g.gb") && !is_gpu("google.com/tpu"));
    }

    proptest! {
        #[test]
        fn printing_loses_nothing(text in "-?[0-9]{1,9}(\\.[0-9]{1,4})?(n|m|k|G|Ki|Gi|e2|)") {
            let amount: Amount = text.parse().unwrap();
            prop_assert_eq!(amount.to_string().parse::<Amount>().unwrap().nanos, amount.nanos);
        }

        #[test]
        fn no_text_panics(text in "[-+0-9.eEKMi]{0,60}|\\PC{0,9}", count: u64) {
            if let Ok(amount) = text.parse::<Amount>() {
                prop_assert!(!amount.times(count).plus(amount).to_string().is_empty());
            }
        }
    }
}
