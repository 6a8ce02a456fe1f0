//! What etcd's members say, and whether one of them can be spared.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use serde::{Deserialize, Serialize};

use super::Survey;
use crate::model::{Answer, Host, Role, Version, text};

/// What each etcd member says: by host if kubeadm runs it, and otherwise by URL. Either key is called its place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Etcd(pub BTreeMap<String, Answer<EtcdMember>>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EtcdMember {
    pub id: String,
    pub version: Option<Version>,
    pub size: u64,
    pub has_leader: bool,
    pub leads: bool,
    pub alarms: BTreeSet<String>,
    /// Every member's name, by ID.
    pub members: BTreeMap<String, String>,
    /// Where every member serves its clients, by ID.
    pub client_urls: BTreeMap<String, Vec<String>>,
    /// The learners' names.
    pub learners: BTreeSet<String>,
    /// The IDs of external members that the control plane has no way to, but that their peers are connected to.
    pub vouched_for: BTreeSet<String>,
}

/// A reason not to restart a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// One word for `--allow etcd=WORD`: a host's or a member's name, `learner` or `alarm`.
    pub subject: String,
    pub message: String,
    pub fix: &'static str,
    /// The member is down, and no majority would be left with one more away.
    pub costs_quorum: bool,
}

/// A member that is silent, leaderless or absent.
struct Down<'a> {
    /// Unknown for a silent place that the member list does not name.
    id: Option<&'a str>,
    place: Option<&'a str>,
    message: String,
    fix: &'static str,
}

impl Etcd {
    pub fn is_external(&self) -> bool {
        self.0.keys().any(|place| place.contains("://"))
    }

    /// The answer whose member list counts. A member with no leader may have an old one.
    pub fn view(&self) -> Option<&EtcdMember> {
        let mut answers = self.0.values().flatten();
        answers.clone().find(|member| member.has_leader).or_else(|| answers.next())
    }

    /// Reasons not to restart a member. `own` is the machine about to be restarted, whose member need not answer: its
    /// name in the inventory, its address or its hostname.
    pub fn hazards(&self, own: Option<&str>) -> Vec<Hazard> {
        let nobody = EtcdMember::default();
        let view = self.view().unwrap_or(&nobody);
        let is_own = |place: Option<&str>, id: Option<&str>| own.is_some_and(|own| self.is_on(own, place, id));
        let (own_down, others_down): (Vec<Down>, Vec<Down>) =
            self.down(view).into_iter().partition(|down| is_own(down.place, down.id));

        let mut up: BTreeSet<&str> = view.vouched_for.iter().map(String::as_str).collect();
        up.extend(self.0.values().flatten().filter(|member| member.has_leader).map(|member| member.id.as_str()));
        up.retain(|id| view.votes(id));
        // Restarting a member that is down already takes no vote away.
        let left = if own_down.is_empty() { up.len().saturating_sub(1) } else { up.len() };
        let voters = view.members.keys().filter(|id| view.votes(id)).count();

        let mut hazards = Vec::new();
        for down in others_down {
            let name = down.id.and_then(|id| view.members.get(id)).map(String::as_str);
            let subject = if self.is_external() { name.or(down.place) } else { down.place.or(name) };
            hazards.push(Hazard {
                subject: machine(subject.unwrap_or_default()).replace(|c: char| c == ',' || c.is_whitespace(), "-"),
                message: down.message,
                fix: down.fix,
                costs_quorum: left <= voters / 2 && down.id.is_none_or(|id| view.votes(id)),
            });
        }
        if !view.learners.is_empty() {
            hazards.push(Hazard {
                subject: "learner".into(),
                message: format!("the etcd member {} is still a learner", text::list(&view.learners, 5)),
                fix: "promote or remove it",
                costs_quorum: false,
            });
        }
        if !view.alarms.is_empty() {
            hazards.push(Hazard {
                subject: "alarm".into(),
                message: format!("etcd has raised the alarm {}", text::list(&view.alarms, 5)),
                fix: "for NOSPACE, run `etcdctl compact`, then `etcdctl defrag` on each member, then `etcdctl alarm disarm`",
                costs_quorum: false,
            });
        }
        hazards
    }

    /// The member on the machine that has these names and addresses, unless another host answers as that member.
    pub fn member_on(&self, host: &str, names: &[&str]) -> Option<&String> {
        if let Some(Ok(own)) = self.0.get(host) {
            return Some(&own.id);
        }
        let is_anothers = |id: &String| !self.is_external() && self.0.values().flatten().any(|own| own.id == *id);
        let mut ids = self.view()?.members.keys().filter(|id| !is_anothers(id));
        ids.find(|id| names.iter().any(|name| self.is_on(name, None, Some(id))))
    }

    /// Why the other members would have no quorum.
    pub fn objection_to_removing(&self, id: &str) -> Option<String> {
        let view = self.view()?;
        let stays = |other: &&String| *other != id && view.votes(other);
        let voters = view.members.keys().filter(stays).count();
        let up = self.0.values().flatten().filter(|member| member.has_leader).map(|member| &member.id);
        let up = up.filter(stays).count();
        (up <= voters / 2).then(|| format!("only {up} of etcd's {voters} other members work, which is no quorum"))
    }

    fn down<'a>(&'a self, view: &'a EtcdMember) -> Vec<Down<'a>> {
        let mut down = Vec::new();
        let mut absent: BTreeMap<&str, &str> =
            view.members.iter().map(|(id, name)| (id.as_str(), name.as_str())).collect();
        absent.retain(|id, _| !view.vouched_for.contains(*id));
        for member in self.0.values().flatten() {
            absent.remove(member.id.as_str());
        }
        for (place, answer) in &self.0 {
            match answer {
                Ok(member) if member.has_leader => {}
                Ok(member) => down.push(Down {
                    id: Some(&member.id),
                    place: Some(place),
                    message: format!("etcd on {place} has no leader"),
                    fix: "restore its quorum first",
                }),
                Err(why) => {
                    let id = absent.keys().copied().find(|id| view.serves_at(id, place));
                    absent.retain(|other, _| Some(*other) != id);
                    let message = format!("etcd on {place} does not answer: {why}");
                    down.push(Down { id, place: Some(place), message, fix: "bring it back first" });
                }
            }
        }
        // A control plane's name in the inventory need not be its member's, so the silent hosts may be all that is absent.
        let unnamed = down.iter().filter(|down| down.id.is_none()).count();
        if !self.is_external() && absent.len() <= unnamed {
            return down;
        }
        let state =
            if self.is_external() { "has no client URL that answers" } else { "is on no control plane that answers" };
        for (id, name) in absent {
            down.push(Down {
                id: Some(id),
                place: None,
                message: format!("the etcd member {name} {state}"),
                fix: if self.is_external() {
                    "bring it back, or remove it with `etcdctl member remove`; it counts against the quorum"
                } else {
                    "bring it back, or remove it with `upkeel host remove`; it counts against the quorum"
                },
            });
        }
        down
    }

    /// Whether the member with this place or this ID is on the machine `own`.
    fn is_on(&self, own: &str, place: Option<&str>, id: Option<&str>) -> bool {
        // The inventory's names are exact, and one of them may be what another host's member is called.
        if self.0.contains_key(own) && place.is_some() {
            return place == Some(own);
        }
        let mut names: Vec<&str> = place.into_iter().collect();
        if let (Some(view), Some(id)) = (self.view(), id) {
            names.extend(view.members.get(id).map(String::as_str));
            names.extend(view.client_urls.get(id).into_iter().flatten().map(String::as_str));
        }
        names.into_iter().any(|name| same_machine(&machine(name), own))
    }
}

impl EtcdMember {
    pub fn votes(&self, id: &str) -> bool {
        self.members.get(id).is_some_and(|name| !self.learners.contains(name))
    }

    /// Whether the member list puts this member at that URL, or on that host.
    pub fn serves_at(&self, id: &str, place: &str) -> bool {
        let mut urls = self.client_urls.get(id).into_iter().flatten();
        if place.contains("://") {
            return urls.any(|url| url.trim_end_matches('/') == place.trim_end_matches('/'));
        }
        self.members.get(id).is_some_and(|name| same_machine(name, place))
            || urls.any(|url| same_machine(&machine(url), place))
    }
}

impl Survey {
    /// Whether a host has a vote in etcd or serves the API. A worker may be a member of an external etcd, which no
    /// inventory says. One that only runs some other etcd is taken for a member too. `all` is the inventory's hosts.
    pub fn is_quorum_member(&self, host: &Host, all: &[Host]) -> bool {
        if host.role != Role::Worker {
            return true;
        }
        let Some(facts) = self.host(&host.name) else { return false };
        let control_plane = all.iter().take_while(|own| own.is_control_plane()).find_map(|own| self.host(&own.name));
        let Some(external) = control_plane.filter(|own| !own.manifests.contains_key("etcd")) else { return false };
        let names = [&host.name, &facts.hostname].into_iter().chain(&host.address);
        let mut servers = external.etcd_client().into_iter().flat_map(|client| &client.servers).map(|url| machine(url));
        facts.runs_etcd
            || facts.manifests.contains_key("etcd")
            || servers.any(|server| names.clone().any(|name| same_machine(&server, name)))
    }
}

/// The host of a URL. Any other text is a name already.
fn machine(text: &str) -> String {
    let url = text.parse::<http::Uri>().ok().filter(|url| url.scheme().is_some());
    url.as_ref().and_then(http::Uri::host).unwrap_or(text).trim_matches(['[', ']']).to_owned()
}

/// A short hostname matches the same name with a domain.
pub fn same_machine(one: &str, other: &str) -> bool {
    if let Ok(address) = one.parse::<IpAddr>() {
        return other.parse() == Ok(address);
    }
    let is_short_for = |short: &str, long: &str| {
        long.parse::<IpAddr>().is_err()
            && long.split_once('.').is_some_and(|(first, _)| first.eq_ignore_ascii_case(short))
    };
    one.eq_ignore_ascii_case(other) || is_short_for(one, other) || is_short_for(other, one)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(number: usize) -> String {
        format!("https://192.0.2.{number}:2379")
    }

    /// Members `m1.example` and so on, asked at `place(number)`, of which those in `silent` do not answer.
    fn etcd(count: usize, place: fn(usize) -> String, silent: &[usize]) -> Etcd {
        let answer = |own: usize| EtcdMember {
            id: own.to_string(),
            has_leader: true,
            members: (1..=count).map(|number| (number.to_string(), format!("m{number}.example"))).collect(),
            client_urls: (1..=count).map(|number| (number.to_string(), vec![url(number)])).collect(),
            ..EtcdMember::default()
        };
        let ask = |number| if silent.contains(&number) { Err("refused".to_owned()) } else { Ok(answer(number)) };
        Etcd((1..=count).map(|number| (place(number), ask(number))).collect())
    }

    fn stacked(count: usize, silent: &[usize]) -> Etcd {
        etcd(count, |number| format!("cp{number}"), silent)
    }

    /// Each subject, with `!` if it costs the quorum.
    fn subjects(etcd: &Etcd, own: Option<&str>) -> String {
        let word = |hazard: Hazard| hazard.subject + if hazard.costs_quorum { "!" } else { "" };
        etcd.hazards(own).into_iter().map(word).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_member_that_is_down_costs_the_quorum_only_if_one_more_would_end_it() {
        assert_eq!(subjects(&stacked(3, &[]), None), "");
        assert_eq!(subjects(&stacked(3, &[2]), None), "cp2!");
        assert_eq!(subjects(&stacked(3, &[2]), Some("cp1")), "cp2!");
        assert_eq!(subjects(&stacked(3, &[2]), Some("cp2")), "");
        assert_eq!(subjects(&stacked(5, &[2]), Some("cp1")), "cp2");
        assert_eq!(subjects(&stacked(5, &[2, 3]), Some("cp1")), "cp2! cp3!");
        assert_eq!(subjects(&stacked(5, &[2, 3]), Some("cp2")), "cp3");
        assert_eq!(subjects(&stacked(3, &[1, 2, 3]), Some("cp1")), "cp2! cp3!");
    }

    #[test]
    fn a_member_on_no_control_plane_goes_by_its_own_name() {
        let mut etcd = stacked(3, &[]);
        etcd.0.remove("cp3");
        assert_eq!(subjects(&etcd, Some("cp1")), "m3.example!");
    }

    #[test]
    fn a_member_may_be_removed_only_if_the_others_keep_a_quorum() {
        let may_go = |count, silent: &[usize]| stacked(count, silent).objection_to_removing("1").is_none();
        assert_eq!([may_go(3, &[]), may_go(3, &[1]), may_go(2, &[]), may_go(5, &[1, 2])], [true; 4]);
        assert_eq!([may_go(3, &[2]), may_go(1, &[]), may_go(5, &[2, 3])], [false; 3]);
    }

    #[test]
    fn a_dead_hosts_member_is_found_by_name_or_address_but_never_a_live_hosts() {
        let etcd = stacked(3, &[2]);
        let found = |host, name| etcd.member_on(host, &[name]).map(String::as_str);
        assert_eq!([found("cp2", "m2"), found("x", "192.0.2.2"), found("cp3", "x")], [Some("2"), Some("2"), Some("3")]);
        assert_eq!([found("cp2", "m1"), found("cp2", "other")], [None; 2]);
    }

    #[test]
    fn a_learner_has_no_vote_to_lose() {
        let mut etcd = stacked(4, &[]);
        etcd.0.remove("cp4");
        for member in etcd.0.values_mut().flatten() {
            member.learners.insert("m4.example".into());
            member.alarms.insert("NOSPACE".into());
        }
        assert_eq!(subjects(&etcd, Some("cp1")), "m4.example learner alarm");
    }

    #[test]
    fn an_external_member_is_known_by_its_name_its_hostname_or_its_address() {
        let etcd = etcd(3, url, &[2]);
        for own in ["m2.example", "M2", "192.0.2.2"] {
            assert_eq!(subjects(&etcd, Some(own)), "", "{own}");
        }
        for other in ["m1", "m2.elsewhere", "192", "192.0.2.22"] {
            assert_eq!(subjects(&etcd, Some(other)), "m2.example!", "{other}");
        }
    }
}
