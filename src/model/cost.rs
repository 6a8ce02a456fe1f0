//! What a run has cost the cluster's users.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{clock, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    /// At the cluster's own endpoint. `None` if that was not sampled.
    pub api_away_seconds: Option<f64>,
    /// For how long, while it was being sampled, no host could be asked.
    pub api_unseen_seconds: f64,
    /// By workload, for how long the drains left it with no ready replica.
    pub down_seconds: BTreeMap<String, u64>,
    /// Those of them that had none when the run ended.
    pub still_down: Vec<String>,
}

impl Cost {
    pub fn add(&mut self, later: Self) {
        self.api_away_seconds =
            [self.api_away_seconds, later.api_away_seconds].into_iter().flatten().reduce(|a, b| a + b);
        self.api_unseen_seconds += later.api_unseen_seconds;
        for (workload, seconds) in later.down_seconds {
            *self.down_seconds.entry(workload).or_default() += seconds;
        }
        self.still_down.extend(later.still_down);
    }

    pub fn sentences(&self) -> Vec<String> {
        let show = |seconds: f64| clock::show(Duration::try_from_secs_f64(seconds.ceil()).unwrap_or_default());
        let mut said = Vec::new();
        if let Some(away) = self.api_away_seconds {
            let seen = if away > 0.0 { format!("was away for {}", show(away)) } else { "answered throughout".into() };
            said.push(match self.api_unseen_seconds {
                unseen if unseen > 0.0 => {
                    format!("The API {seen}, apart from {} in which no host could ask it.", show(unseen))
                }
                _ => format!("The API {seen}."),
            });
        }
        let mut down: Vec<(&String, &u64)> = self.down_seconds.iter().collect();
        down.sort_by_key(|(_, seconds)| std::cmp::Reverse(**seconds));
        for (head, is_still) in [("Down while moving", false), ("Still down", true)] {
            let own = down.iter().filter(|(name, _)| self.still_down.contains(name) == is_still);
            let own: Vec<String> = own
                .map(|(name, seconds)| format!("{name} for {}", clock::show(Duration::from_secs(**seconds))))
                .collect();
            if !own.is_empty() {
                said.push(format!("{head}: {}.", text::list(own, 20)));
            }
        }
        said
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hops_costs_add_up_and_what_is_still_down_stands_apart() {
        let mut cost = Cost::default();
        assert_eq!(cost.sentences(), [""; 0]);
        cost.add(Cost { api_away_seconds: Some(0.0), down_seconds: [("a/db".into(), 5)].into(), ..Cost::default() });
        assert_eq!(cost.sentences(), ["The API answered throughout.", "Down while moving: a/db for 5s."]);
        let down_seconds = [("a/db".into(), 4), ("a/queue".into(), 30)].into();
        cost.add(Cost {
            api_away_seconds: Some(1.5),
            down_seconds,
            still_down: vec!["a/queue".into()],
            ..Cost::default()
        });
        assert_eq!(
            cost.sentences(),
            ["The API was away for 2s.", "Down while moving: a/db for 9s.", "Still down: a/queue for 30s."]
        );
    }
}
