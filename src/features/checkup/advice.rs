//! Which version a cluster should go to next.

use jiff::civil::Date;

use crate::{inventory::Support, model::Version, plan::standing::Advice};

/// A release with fewer days of support left is not worth staying at, or going to.
const DAYS_WORTH_HAVING: i32 = 90;

/// `running` is the version of every API server and kubelet. `newest_patch` is that of their minor release.
pub fn advise(running: &[Version], newest_patch: Option<Version>, support: &Support, today: Date) -> Advice {
    let advice = |route: Vec<String>, why: &str| Advice { route, why: why.into() };
    let Some(&present) = running.iter().max() else { return advice(vec![], "its version is not known") };
    if running.iter().any(|version| *version < present) {
        return advice(vec![present.into()], "not every host has reached that version");
    }
    let lasts = |end: &Date| (*end - today).get_days() >= DAYS_WORTH_HAVING;
    let mut later = support.ends_of_life.iter().filter(|(minor, _)| minor.minors_ahead_of(present) > 0);
    let goal = later.clone().find(|(_, end)| lasts(end)).or(later.next_back());
    match (support.end_of_life(present), goal, newest_patch) {
        (Some(end), Some((goal, its_end)), _) if !lasts(&end) => {
            let minors = (present.minor..=goal.minor).skip(1);
            let route = minors.map(|minor| Version { minor, ..present }.minor_release()).collect();
            advice(route, &format!("the support of {} ends on {its_end}", goal.minor_release()))
        }
        (_, _, Some(patch)) if patch > present => advice(vec![patch.into()], "it is the newest patch release"),
        (Some(end), None, _) if !lasts(&end) => {
            advice(vec![], "this upkeel knows no later release; use a newer upkeel")
        }
        (_, _, Some(_)) => advice(vec![], "it has the newest patch release"),
        (_, _, None) => advice(vec![], "the download location did not say whether there is a newer patch release"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_route_ends_at_the_oldest_release_whose_support_lasts() {
        let route = |running: &[&str], patch: &str, today: &str| {
            let running: Vec<Version> = running.iter().map(|version| version.parse().unwrap()).collect();
            advise(&running, patch.parse().ok(), &Support::built_in().unwrap(), today.parse().unwrap()).route.join(" ")
        };
        assert_eq!(route(&["1.33.4"], "1.33.9", "2027-01-02"), "1.34 1.35 1.36");
        assert_eq!(route(&["1.33.4"], "1.33.9", "2026-01-02"), "v1.33.9");
        assert_eq!(route(&["1.33.4", "1.32.3"], "1.33.9", "2027-01-02"), "v1.33.4");
        assert_eq!(route(&["1.36.4"], "1.36.4", "2027-01-02"), "");
        assert_eq!(route(&["1.36.4"], "", "2040-01-02").split(' ').next(), Some("1.37"));
        assert_eq!([route(&["1.99.0"], "", "2027-01-02"), route(&[], "", "2027-01-02")], ["", ""]);
    }
}
