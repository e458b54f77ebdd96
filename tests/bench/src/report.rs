//! The medians, as a table and as JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use crate::contender::Contender;
use crate::trials::Figures;

#[derive(Default)]
pub struct Report(BTreeMap<String, Row>);

/// Every run's figure. In each row, less is better.
#[derive(Default)]
struct Row {
    ours: Vec<f64>,
    default_peer: Vec<f64>,
    tuned_peer: Vec<f64>,
}

impl Row {
    fn best_peer(&self) -> Option<f64> {
        [median(&self.default_peer), median(&self.tuned_peer)]
            .into_iter()
            .flatten()
            .reduce(f64::min)
    }

    fn ratio(&self) -> Option<f64> {
        Some(median(&self.ours)? / self.best_peer().filter(|peer| *peer > 0.0)?)
    }
}

impl Report {
    pub fn add(&mut self, contender: &Contender, figures: Figures) {
        for (key, figure) in figures {
            let row = self.0.entry(key).or_default();
            match contender {
                Contender::Rayprism => row.ours.push(figure),
                Contender::KubeRay(_) => row.default_peer.push(figure),
                Contender::TunedKubeRay(_) => row.tuned_peer.push(figure),
            }
        }
    }

    pub fn json(&self) -> impl Iterator<Item = (String, Value)> {
        self.0
            .iter()
            .map(|(key, row)| (key.clone(), json!({"ours": median(&row.ours), "peer": row.best_peer()})))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:26}{:>10}{:>10}{:>10}{:>10}",
            "", "Rayprism", "KubeRay", "tuned", "ratio"
        )?;
        for (key, row) in &self.0 {
            let cells = [
                median(&row.ours),
                median(&row.default_peer),
                median(&row.tuned_peer),
                row.ratio(),
            ];
            writeln!(
                f,
                "{key:26}{}",
                String::from_iter(cells.into_iter().flatten().map(|cell| format!("{cell:10.3}")))
            )?;
        }
        Ok(())
    }
}

fn median(figures: &[f64]) -> Option<f64> {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some((sorted.get(sorted.len().checked_sub(1)? / 2)? + sorted.get(sorted.len() / 2)?) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ratio(ours: &[f64], default_peer: &[f64], tuned_peer: &[f64]) -> Option<f64> {
        Row {
            ours: ours.into(),
            default_peer: default_peer.into(),
            tuned_peer: tuned_peer.into(),
        }
        .ratio()
    }

    #[test]
    fn the_ratio_is_of_medians_and_to_the_better_peer() {
        assert_eq!(ratio(&[9.0, 1.0, 2.0], &[1.0, 8.0, 8.0], &[3.0, 5.0]), Some(0.5));
        assert_eq!(ratio(&[1.0], &[4.0], &[8.0]), Some(0.25));
    }

    #[test]
    fn there_is_no_ratio_to_no_peer_or_to_zero() {
        assert_eq!([ratio(&[1.0], &[], &[]), ratio(&[0.0], &[0.0], &[0.0])], [None, None]);
    }
}
