//! Hosts that are not set up in a way that upkeel can work with.

use super::Review;
use crate::{
    action::specs,
    model::{Manager, text},
};

pub fn tools(review: &mut Review) {
    let target = review.needs().hop.target;
    for (host, facts) in review.hosts_with(|_| true) {
        let mut needed = vec!["tar", "gzip"];
        // Until 1.31 kubeadm looks for its images with crictl.
        if target.is_some_and(|target| !target.at_least(1, 31))
            && host.is_control_plane()
            && review.needs().kubeadm(host)
        {
            needed.push("crictl");
        }
        for tool in needed.into_iter().filter(|tool| !facts.has_tool(tool)) {
            review.block(host, format!("it has no {tool}"), format!("install {tool}"));
        }
    }
}

pub fn runtime(review: &mut Review) {
    for (host, facts) in review.hosts_with(|action| matches!(*action.spec(), specs::PUSH | specs::PULL | specs::BACKUP))
    {
        let (runtime, tool) = if facts.runs_crio() { ("CRI-O", "podman") } else { ("containerd", "ctr") };
        if !facts.has_tool(tool) {
            let message = format!("it has no {tool}, which upkeel needs for {runtime}'s images");
            review.block(host, message, format!("install {tool}"));
        } else if facts.images.is_none() && !review.needs().upkeep.is_swapping_runtime(host) {
            let fix = "start it; containerd and CRI-O are the runtimes that upkeel supports";
            review.block(host, format!("{runtime} does not answer at {}", facts.runtime_socket), fix);
        }
    }
}

pub fn packages(review: &mut Review) {
    let needs = review.needs();
    for (host, facts) in needs.nodes() {
        let mut packaged = Vec::new();
        for (program, installed) in
            needs.programs(host, facts).into_iter().filter_map(|p| Some((p, facts.programs.get(&p)?)))
        {
            let path = &installed.path;
            let name = program.name();
            let by_hand = "upgrade it in the way that it was installed; upkeel never writes over a packaged file";
            match (installed.manager, &installed.package) {
                _ if installed.read_only => {
                    review.block(host, format!("{path} is on a read-only file system"), by_hand)
                }
                (_, Some(package)) if package != name => {
                    let message = format!("{path} belongs to the package {package}, not to one named {name}");
                    review.block(host, message, by_hand);
                }
                (Some(manager), _) if !facts.has_tool(if manager == Manager::Apt { "apt-get" } else { "dnf" }) => {
                    let message = format!(
                        "{path} belongs to a package, and there is no {}; upkeel uses neither zypper nor yum",
                        manager.name()
                    );
                    review.block(host, message, by_hand);
                }
                (Some(manager), _) => packaged.push((manager, program)),
                (None, _) => {}
            }
        }
        let Some((manager, _)) = packaged.first() else { continue };
        let bundled = packaged
            .iter()
            .flat_map(|(_, program)| needs.hop.bundle.contents.packages(*program, *manager, &facts.arch));
        for package in bundled.filter(|p| p.name == p.goes_with().name() && p.version != needs.hop.target) {
            let message = format!("{} is not of the target version", package.file.name());
            review.block(host, message, "replace it in the bundle");
        }
        let names = text::list(packaged.iter().map(|(_, program)| program.name()), 3);
        let manager = manager.name();
        let fix = match needs.survey.inspection.as_ref().and_then(|inspection| inspection.repositories.get(&host.name))
        {
            Some(Err(why)) => {
                review.block(host, why, "mend the host's repository, or put the packages in the bundle's packages/");
                continue;
            }
            Some(Ok(())) => {
                "upkeel downloads them before any drain, moves a per-minor repository on, and keeps the holds"
            }
            None => "upkeel installs the bundle's packages, and keeps the holds",
        };
        review.handle(host, format!("{manager} owns {names}"), fix);
    }
}

pub fn old_packages(review: &mut Review) {
    let Some(inspection) = &review.state.survey.inspection else { return };
    for (host, _) in review.hosts_with(|action| action.is(&specs::PUSH)) {
        let gets_packages = review.plan.pushes.get(&host.name).is_some_and(|lacks| !lacks.packaged.is_empty());
        if let Some(why) = inspection.irreplaceable.get(&host.name).filter(|_| gets_packages) {
            let fix = "give the host a repository that has it, or allow this and do without a rollback there";
            review.block(host, why, fix);
        }
    }
}
