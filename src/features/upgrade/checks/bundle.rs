//! Whether the bundle has all that the hosts lack.

use super::Review;
use crate::model::text;

pub fn binaries(review: &mut Review) {
    let needs = review.needs();
    if let Some(Err(why)) = &needs.survey.release
        && (!review.plan.pushes.is_empty() || needs.hop.target.is_none())
    {
        let fix = "give --bundle a folder with that version's binaries and images; `upkeel bundle create` makes one";
        return review.block(None, why, fix);
    }
    for (host, facts) in needs.nodes() {
        let mut missing = needs.programs(host, facts);
        missing.retain(|program| {
            facts.manager(*program).is_none() && needs.hop.bundle.contents.binary(*program, &facts.arch).is_none()
        });
        if !missing.is_empty() {
            let message =
                format!("the bundle has no {} for {}", text::list(missing.iter().map(|p| p.name()), 3), facts.arch);
            review.block(host, message, format!("put it in the bundle's bin/ or bin/{}/", facts.arch));
        }
    }
}

pub fn images(review: &mut Review) {
    let needs = review.needs();
    if review.plan.pushes.is_empty() {
        return;
    }
    let all = needs.hop.bundle.contents.archives.iter().flat_map(|archive| &archive.images);
    let renamed: std::collections::BTreeSet<&String> = all.filter(|i| i.saved_as.is_some()).map(|i| &i.name).collect();
    if needs.options.inventory.sources.pull {
        return;
    } else if !renamed.is_empty() {
        let message = format!("the bundle has {} under another repository's name", text::list(renamed, 2));
        review.handle(None, message, "upkeel gives the bundle's images the cluster's names too");
    }
    for (host, facts) in needs.nodes().filter(|(_, facts)| facts.images.is_some()) {
        let missing =
            needs.unsupplied_images(host, facts, review.plan.pushes.get(&host.name).unwrap_or(&Default::default()));
        if !missing.is_empty() {
            let message = format!("neither the host nor the bundle has {} for {}", text::list(missing, 10), facts.arch);
            let fix = "add it to the bundle's images/, or set pull = true under [artifacts] if the hosts can pull it";
            review.block(host, message, fix);
        }
    }
}
