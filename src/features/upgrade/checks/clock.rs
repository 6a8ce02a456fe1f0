//! Hosts whose clocks disagree with the rest.

use super::Review;
use crate::model::Severity;

pub fn check(review: &mut Review) {
    let hosts = review.inspected();
    // The laptop has a vote, which settles a tie between two hosts.
    let mut offsets: Vec<(i64, i64)> =
        hosts.iter().map(|(_, host)| (host.clock_offset_ms, host.clock_error_ms)).chain([(0, 0)]).collect();
    offsets.sort();
    let Some(&(usual, usual_error)) = offsets.get(offsets.len() / 2).filter(|_| hosts.len() > 1) else { return };
    for (host, inspection) in hosts {
        let off = inspection.clock_offset_ms.saturating_sub(usual);
        let severity = match off.saturating_abs().saturating_sub(inspection.clock_error_ms + usual_error) {
            // kubeadm dates a renewed certificate back by five minutes.
            240_000.. => Severity::Blocker,
            5_000.. => Severity::Warning,
            _ => continue,
        };
        let message = format!(
            "its clock is {}s {} the others'",
            off.saturating_abs() / 1000,
            if off < 0 { "behind" } else { "ahead of" }
        );
        review.report(severity, host, message, "synchronise it with NTP");
    }
}
