//! Fields that the bundle's manifests will take over from somebody else.

use super::Review;

pub fn check(review: &mut Review) {
    for unapplied in review.needs().cluster().iter().flat_map(|cluster| &cluster.unapplied) {
        if let Some(conflict) = &unapplied.conflict {
            let message = format!("applying {} overwrites what somebody else set: {conflict}", unapplied.object);
            review.warn(None, message, "to keep the present value, drop the field from the bundle's manifest");
        }
    }
}
