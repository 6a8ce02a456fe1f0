//! What is left to do of the inventory's `[runtime]` and `[os]`. A host has that done in its last drain.

use std::collections::BTreeSet;

use super::{
    OS_PACKAGES, OS_REBOOT, OsUpdates, RUNTIME_SWAP, RuntimeSwap, Upkeep,
    swap::{self, SwapRuntime},
    updates::{self, FetchUpdates, InstallUpdates, RebootAfterUpdates},
};
use crate::{
    action::{Action, StepSpec},
    inventory::Reboot,
    model::{Answer, Host, Role},
    plan::{FleetState, playbook::is_sealed},
    steps::Perform,
};

pub struct UpkeepDue<'a> {
    pub state: &'a FleetState<'a>,
    /// There are none for work that only stages a release.
    pub facts: Option<&'a Upkeep>,
    /// Whether no later hop will drain the hosts.
    pub is_last_hop: bool,
    /// The hosts that get a kubelet which needs the new containerd.
    pub cannot_wait: BTreeSet<&'a str>,
}

impl<'a> UpkeepDue<'a> {
    fn has_upkeep(&self, host: &Host) -> bool {
        self.facts.is_some() && host.role != Role::Etcd
    }

    fn has_done(&self, host: &Host, step: &StepSpec) -> bool {
        self.state.journal(host).finished(step.name)
    }

    fn is_in_the_middle_of(&self, host: &Host, step: &StepSpec) -> bool {
        self.state.journal(host).interrupted(step.name)
    }

    /// Whether an earlier run left the swap half done. The new containerd is staged then, and the old one may be gone.
    pub fn is_swapping_runtime(&self, host: &Host) -> bool {
        let running = self.state.survey.host(&host.name).and_then(|facts| facts.containerd);
        self.is_in_the_middle_of(host, &RUNTIME_SWAP)
            && (running.is_none() || running == self.state.options.inventory.containerd)
    }

    pub fn runtime(&self, host: &Host) -> bool {
        let wanted = self.state.options.inventory.containerd.filter(|_| self.has_upkeep(host));
        let (Some(wanted), Some(facts)) = (wanted, self.state.survey.host(&host.name)) else { return false };
        let is_its_time = self.is_last_hop || self.cannot_wait.contains(host.name.as_str());
        self.is_in_the_middle_of(host, &RUNTIME_SWAP)
            || (is_its_time && !facts.runs_crio() && facts.containerd != Some(wanted))
    }

    /// Whether this hop may have something of `[os]` for the host.
    pub fn minds_os(&self, host: &Host) -> bool {
        let os = self.state.options.inventory.os;
        let is_owed = |step: &StepSpec, is_asked: bool| {
            let is_its_time = self.is_last_hop && !self.has_done(host, step);
            is_asked && (is_its_time || self.is_in_the_middle_of(host, step))
        };
        // An interrupted clean-up leaves some hosts with no journal.
        let is_complete = || self.state.selected().any(|host| is_sealed(self.state.journal(host)));
        self.has_upkeep(host)
            && (is_owed(&OS_PACKAGES, os.update) || is_owed(&OS_REBOOT, os.reboot != Reboot::Never))
            && !(self.state.journal(host).is_empty() && self.state.is_resumed() && is_complete())
    }

    pub fn os_updates(&self, host: &Host) -> Option<&Answer<OsUpdates>> {
        self.facts?.os.get(&host.name)
    }

    pub fn os_packages(&self, host: &Host) -> bool {
        let Some(updates) = self.os_updates(host).filter(|_| self.state.options.inventory.os.update) else {
            return false;
        };
        // Updates that come out after the host's reboot has begun wait for the next maintenance.
        let is_past = self.has_done(host, &OS_PACKAGES) || self.state.journal(host).began(OS_REBOOT.name);
        let has_some = !updates.as_ref().is_ok_and(|updates| updates.packages.is_empty());
        self.is_in_the_middle_of(host, &OS_PACKAGES) || (has_some && !is_past)
    }

    pub fn reboot(&self, host: &Host) -> bool {
        let Some(updates) = self.os_updates(host).filter(|_| !self.has_done(host, &OS_REBOOT)) else {
            return false;
        };
        match self.state.options.inventory.os.reboot {
            Reboot::Never => false,
            Reboot::Always => true,
            Reboot::IfNeeded => {
                self.os_packages(host)
                    || self.is_in_the_middle_of(host, &OS_REBOOT)
                    || !updates.as_ref().is_ok_and(|updates| updates.reboot.is_none())
            }
        }
    }

    pub fn anything(&self, host: &Host) -> bool {
        self.runtime(host) || self.os_packages(host) || self.reboot(host)
    }

    /// How the host's containerd is replaced, if that is due and could be found out.
    pub fn swap(&self, host: &Host) -> Option<&'a RuntimeSwap> {
        self.facts?.runtime.get(&host.name)?.as_ref().ok()
    }

    /// One of this feature's steps, with its inputs for the host.
    pub fn bind(&self, host: &Host, spec: &StepSpec) -> Option<Action> {
        let inventory = &self.state.options.inventory;
        let swap = self.swap(host).cloned();
        Some(match *spec {
            updates::FETCH_UPDATES => {
                let containerd = inventory.containerd.zip(swap.map(|swap| swap.supply));
                FetchUpdates { containerd, os: inventory.os.update }.action()
            }
            swap::RUNTIME_SWAP => SwapRuntime { version: inventory.containerd?, swap }.action(),
            updates::OS_PACKAGES => InstallUpdates.action(),
            updates::OS_REBOOT => {
                RebootAfterUpdates { only_if_needed: inventory.os.reboot == Reboot::IfNeeded }.action()
            }
            _ => return None,
        })
    }
}
