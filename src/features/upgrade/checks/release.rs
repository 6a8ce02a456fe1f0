//! What is known against the target release itself.

use super::Review;
use crate::features::upgrade::releases::RELEASES;

pub fn known(review: &mut Review) {
    let Some(target) = review.needs().hop.target.filter(|_| !review.plan.pushes.is_empty()) else { return };
    for bad in RELEASES.bad_release.iter().filter(|bad| bad.version == target) {
        let message = format!("{target} is a bad release to upgrade to: {}", bad.why);
        review.about(&target.to_string()).block(None, message, "choose a later patch release");
    }
    if target.minors_ahead_of(RELEASES.newest) > 0 {
        let message =
            format!("{target} is newer than this upkeel knows, so it can check only what the binaries tell it");
        let fix = "use a newer upkeel; or read the release's upgrade notes, and allow this";
        review.about(&target.to_string()).block(None, message, fix);
    } else if target.minors_ahead_of(RELEASES.newest_run) > 0 {
        let message = format!(
            "upkeel's tests have never run {}, so its support rests on reading its source",
            target.minor_release()
        );
        review.warn(None, message, "keep the rehearsal, and upgrade a cluster that you can lose first");
    }
}

pub fn removed_apis(review: &mut Review) {
    let needs = review.needs();
    let (Some(inspection), Some(target)) = (needs.survey.inspection.as_ref(), needs.hop.target) else { return };
    for (host, apis) in inspection.deprecated_apis.iter().filter(|_| !needs.old_control_planes.is_empty()) {
        match apis {
            Err(why) => review.unknown(host, format!("its API server's metrics could not be read: {why}")),
            Ok(apis) => {
                for api in apis.iter().filter(|api| api.removed_in <= target) {
                    let fix = "find the client in the audit log, by the annotation k8s.io/deprecated, and update it";
                    let message = format!("something has asked for {}, which {target} no longer serves", api.api);
                    review.about(&api.api.replace(' ', "/")).block(host, message, fix);
                }
            }
        }
    }
}
