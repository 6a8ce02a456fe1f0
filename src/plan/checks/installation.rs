//! Hosts that are not set up in a way that upkeel can work with.

use super::Review;
use crate::model::Action;

pub fn tools(review: &mut Review) {
    let upgrading = review.needs.request.target.is_some();
    for (host, facts) in review.hosts_with(|_| true) {
        let matters =
            |tool: &&String| !matches!(tool.as_str(), "ctr" | "tar" | "gzip") || (upgrading && *tool != "ctr");
        for tool in facts.missing_tools.iter().filter(matters) {
            review.block(host, format!("it has no {tool}"), format!("install {tool}"));
        }
    }
}

pub fn runtime(review: &mut Review) {
    for (host, facts) in review.hosts_with(|action| matches!(action, Action::Push | Action::Backup)) {
        if facts.missing_tools.iter().any(|tool| tool == "ctr") {
            review.block(
                host,
                "it has no ctr, and containerd is the only runtime that upkeel supports",
                "install containerd's ctr",
            );
        } else if facts.images.is_none() {
            let fix = "start containerd; it is the only runtime that upkeel supports";
            review.block(host, format!("containerd does not answer at {}", facts.runtime_socket), fix);
        }
    }
}

pub fn packages(review: &mut Review) {
    let needs = review.needs;
    for (host, facts) in needs.nodes() {
        for installed in needs.programs(host, facts).iter().filter_map(|program| facts.programs.get(program)) {
            if let Some(package) = &installed.package {
                let fix =
                    "upgrade it with the package manager, or pass --allow packages to replace the file behind its back";
                review.block(host, format!("{} belongs to the package {package}", installed.path), fix);
            }
        }
    }
}
