//! Arithmetic on Kubernetes quantities, such as `500m` and `2Gi`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// The number of nanos in one unit.
const NANO: i128 = 1_000_000_000;
/// Each suffix is worth 1,000 times the one before it.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Each suffix is worth 1,024 times the one before it.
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
    /// An amount above anything that a workload can be given.
    pub const HUGE: Self = Self {
        nanos: NANO * 9_000_000_000_000_000_000,
        binary: false,
    };

    /// Reads a quantity. One that does not parse counts as zero, since validation has reported it.
    pub fn of(quantity: &Quantity) -> Self {
        quantity.0.parse().unwrap_or_default()
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    /// Returns the amount in whole units, rounded up.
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

    /// Adds two amounts. The sum prints with this one's kind of suffix, binary or decimal, unless this one is zero.
    pub fn plus(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
            binary: if self.is_zero() { other.binary } else { self.binary },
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
        let is_in_suffix = |character: char| !character.is_ascii_digit() && character != '.';
        let suffix_start = unsigned.find(is_in_suffix).unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(suffix_start);
        let suffix = Suffix::parse(suffix)?;

        // The digits are read as a whole number, and the exponent makes up for the point.
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let exponent = suffix.exponent - i32::try_from(fraction.len()).ok()?;

        let nanos = times_power_of_ten(digits.checked_mul(suffix.binary_factor)?, exponent)?;
        Some(Self {
            nanos: if text.starts_with('-') { -nanos } else { nanos },
            binary: suffix.binary_factor > 1,
        })
    }
}

/// What a suffix is worth in nanos: `binary_factor` times ten to the power of `exponent`.
struct Suffix {
    binary_factor: i128,
    exponent: i32,
}

impl Suffix {
    /// Parses a binary suffix such as `Gi`, a decimal one such as `m` or none at all, or an exponent such as `e3`.
    fn parse(text: &str) -> Option<Self> {
        let position_in = |suffixes: &[&str]| suffixes.iter().position(|suffix| *suffix == text);
        if let Some(index) = position_in(&BINARY) {
            return Some(Self {
                binary_factor: 1024 << (10 * index),
                exponent: 9,
            });
        }
        let exponent = match position_in(&DECIMAL) {
            Some(index) => 3 * index as i32,
            None => {
                let written: i8 = text.strip_prefix(['e', 'E'])?.parse().ok()?;
                i32::from(written) + 9
            }
        };
        Some(Self {
            binary_factor: 1,
            exponent,
        })
    }
}

/// Returns `number` times ten to the power of `exponent`, or `None` on overflow. A fraction is rounded up, as in
/// Kubernetes.
fn times_power_of_ten(number: i128, exponent: i32) -> Option<i128> {
    let scale = 10i128.checked_pow(exponent.unsigned_abs())?;
    if exponent >= 0 {
        number.checked_mul(scale)
    } else {
        Some(number.checked_add(scale - 1)? / scale)
    }
}

impl FromStr for Amount {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or_else(|| InvalidQuantity(text.to_owned()))
    }
}

/// An amount prints as Kubernetes prints it: a whole number, with the largest suffix that loses nothing.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        if self.binary {
            for (index, suffix) in BINARY.iter().enumerate().rev() {
                let unit = NANO << (10 * (index + 1));
                if self.nanos % unit == 0 {
                    return write!(f, "{}{suffix}", self.nanos / unit);
                }
            }
        }
        let mut number = self.nanos;
        let mut index = 0;
        while number % 1000 == 0 && index + 1 < DECIMAL.len() {
            number /= 1000;
            index += 1;
        }
        write!(f, "{number}{}", DECIMAL[index])
    }
}

/// Amounts by resource name.
#[derive(Clone, Debug, Default)]
pub struct Resources(pub BTreeMap<String, Amount>);

impl Resources {
    /// Sums what a Pod's containers ask for: each one's request, or else its limit. Init containers do not count.
    pub fn of_pod(template: &PodTemplateSpec) -> Self {
        let mut sum = Self::default();
        let containers = template.spec.iter().flat_map(|pod| &pod.containers);
        for resources in containers.filter_map(|container| container.resources.as_ref()) {
            let mut asked = Self::default();
            // The requests come last, and so replace the limits.
            for (name, quantity) in resources.limits.iter().chain(&resources.requests).flatten() {
                asked.0.insert(name.clone(), Amount::of(quantity));
            }
            sum.add(&asked, 1);
        }
        sum
    }

    /// Adds `count` times each of the other's amounts.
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

    /// Sums the resources whose names `select` accepts.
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
    name.ends_with("gpu") || is_mig_slice(name)
}

/// Whether the name is like `nvidia.com/mig-1g.10gb`.
fn is_mig_slice(name: &str) -> bool {
    let Some((_, size)) = name.split_once("nvidia.com/mig-") else {
        return false;
    };
    let Some((units, memory)) = size.strip_suffix("gb").and_then(|size| size.split_once("g.")) else {
        return false;
    };
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_number(units) && is_number(memory)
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
            ("1E", "1E"),
            ("0Gi", "0"),
            ("-.1", "-100m"),
            ("0.1n", "1n"),
        ];
        for (text, canonical) in cases {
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
