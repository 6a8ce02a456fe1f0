//! Certificates that a restarted component or kubelet will need.

use super::Review;
use crate::model::text;

const DAY: i64 = 24 * 3600;

pub fn check(review: &mut Review) {
    let date = |second| jiff::Timestamp::from_second(second).map_or("?".into(), |time| format!("{time:.0}"));
    let month =
        |second| jiff::Timestamp::from_second(second).map_or("?".into(), |time| time.strftime("%Y-%m").to_string());
    let needs = review.needs();
    for (host, inspection) in review.inspected() {
        let renewal = needs.renewal(&host.name);
        let unasked = needs.options.inventory.kubeadm.renew_certificates.is_none();
        if let Some(end) =
            renewal.kept.iter().map(|kept| kept.not_after).min().filter(|_| unasked && needs.kubeadm(host))
        {
            let kept = text::list(renewal.kept.iter().filter_map(|kept| kept.kubeadms_name()), 12);
            let message = format!("renewal would shorten certificates that last until {} or later: {kept}", month(end));
            let fix = "upkeel leaves those as they are, and renews any others. To renew all, set kubeadm.renew_certificates = true";
            review.handle(host, message, fix);
        }
        for certificate in &inspection.certificates {
            let path = &certificate.path;
            let left = certificate.not_after.saturating_sub(inspection.now);
            let fix = match path {
                _ if path.ends_with("ca.crt") => "rotate the CA, which kubeadm never renews",
                _ if path.ends_with("kubelet.conf") => "find out why the kubelet is not rotating its certificate",
                _ => "renew it with `upkeel certs renew`",
            };
            if certificate.not_before > inspection.now {
                let message = format!("{path} is not valid before {}", date(certificate.not_before));
                review.block(host, message, "correct the host's clock");
            } else if left < DAY {
                let verb = if left < 0 { "expired" } else { "expires" };
                review.block(host, format!("{path} {verb} at {}", date(certificate.not_after)), fix);
            } else if left < 30 * DAY {
                review.warn(host, format!("{path} expires at {}", date(certificate.not_after)), fix);
            }
        }
    }
}
