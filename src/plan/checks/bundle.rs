//! Whether the bundle has all that the hosts lack.

use super::Review;
use crate::model::{Severity, text};

pub fn binaries(review: &mut Review) {
    let needs = review.needs;
    if let Some(Err(why)) = &needs.survey.release
        && (!review.plan.pushes.is_empty() || needs.request.target.is_none())
    {
        return review.report(
            Severity::Blocker,
            None,
            why,
            "give --bundle a folder with the target's binaries and images",
        );
    }
    for (host, facts) in needs.nodes() {
        let mut missing = needs.programs(host, facts);
        missing.retain(|program| needs.request.contents.binary(*program, &facts.arch).is_none());
        if !missing.is_empty() {
            let message =
                format!("the bundle has no {} for {}", text::list(missing.iter().map(|p| p.name()), 3), facts.arch);
            review.block(host, message, format!("put it in the bundle's bin/ or bin/{}/", facts.arch));
        }
    }
}

pub fn images(review: &mut Review) {
    let needs = review.needs;
    if review.plan.pushes.is_empty() {
        return;
    }
    for (host, facts) in needs.nodes().filter(|(_, facts)| facts.images.is_some()) {
        let bundled = |name: &str| needs.request.contents.images(&facts.arch).any(|(_, image)| image.name == name);
        let missing: Vec<&String> = needs
            .required_images(host)
            .into_iter()
            .filter(|name| !facts.has_image_named(name) && !bundled(name))
            .collect();
        if !missing.is_empty() {
            let message = format!("neither the host nor the bundle has {} for {}", text::list(missing, 10), facts.arch);
            review.block(
                host,
                message,
                "add it to the bundle's images/, or pass --allow images if the hosts can pull it",
            );
        }
    }
}
