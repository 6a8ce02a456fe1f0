//! Which host goes next.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, VecDeque},
};

use crate::{
    model::{Footprint, Resources},
    plan::{Stage, Task},
};

/// How many waiting hosts are weighed for one slot.
const LOOKAHEAD: usize = 64;

/// A stage under way. Tasks are known by their place in it.
pub struct Schedule<'a> {
    stage: &'a Stage,
    /// Control planes, half-done hosts and marked canaries, which go in the order of the plan.
    in_order: VecDeque<usize>,
    /// The others, by zone.
    waiting: Vec<VecDeque<usize>>,
    /// The tasks that have a place in the window.
    running: usize,
    /// The tasks that have given theirs up while they wait. Their Nodes are cordoned, and still run all their pods.
    aside: BTreeSet<usize>,
    exclusive_running: bool,
    canary_passed: bool,
    /// The tasks that are marked as canaries, and have yet to end.
    canaries_left: usize,
    /// The task that comes between the canaries and the other hosts, until it has started.
    check: Option<&'a Task>,
    checking: bool,
    /// What the running tasks have taken out of service: in all, and by zone and pool.
    out: usize,
    zones: Vec<usize>,
    pools: Vec<(usize, Resources)>,
    storage_hosts: usize,
    /// Pods under each budget on the Nodes that are being drained.
    budgets: Vec<u32>,
    draining: Vec<bool>,
    /// The workers that the run has lost. They narrow the window, as those that were down before it do.
    pub lost: usize,
}

/// How a task ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Succeeded,
    /// It stopped short, and its Node takes pods.
    InService,
    /// It stopped short with its Node cordoned, or perhaps so. It keeps its slot.
    OutOfService,
    /// Its host has died. The room that it offered stays taken, but one host at a time can always go.
    Lost,
}

impl<'a> Schedule<'a> {
    pub fn new(stage: &'a Stage) -> Self {
        let Stage { limits, tasks, .. } = stage;
        let ordered =
            tasks.iter().rposition(|task| task.exclusive || task.resumed || task.canary).map_or(0, |last| last + 1);
        let canaries_left = tasks.iter().filter(|task| task.canary).count();
        let mut waiting = vec![VecDeque::new(); tasks.iter().map(|task| task.footprint.zone + 1).max().unwrap_or(0)];
        // Hosts that draw most on the budgets go first, or they would be left to compete at the end. The canary stays.
        let share = |(budget, pods): &(usize, u32)| {
            (u64::from(*pods) << 10).checked_div((*limits.budgets.get(*budget)?).into())
        };
        let mut others: Vec<_> = tasks.iter().enumerate().skip(ordered).collect();
        let after_canary =
            others.get_mut(usize::from(stage.concurrency.canary && canaries_left == 0)..).unwrap_or_default();
        after_canary
            .sort_by_cached_key(|(_, task)| Reverse(task.footprint.budgets.iter().filter_map(share).sum::<u64>()));
        for (index, task) in others {
            waiting[task.footprint.zone].push_back(index);
        }
        Self {
            stage,
            in_order: (0..ordered).collect(),
            waiting,
            running: 0,
            aside: BTreeSet::new(),
            exclusive_running: false,
            canary_passed: false,
            canaries_left,
            check: stage.after_canary.as_ref(),
            checking: false,
            out: 0,
            zones: vec![0; limits.zones.len()],
            pools: vec![Default::default(); limits.pools.len()],
            storage_hosts: 0,
            budgets: vec![0; limits.budgets.len()],
            draining: vec![false; tasks.len()],
            lost: 0,
        }
    }

    pub fn unstarted(&self) -> Vec<&'a Task> {
        let indexes = self.in_order.iter().chain(self.waiting.iter().flatten());
        indexes.map(|index| &self.stage.tasks[*index]).collect()
    }

    pub fn count_unstarted(&self) -> usize {
        self.in_order.len() + self.waiting.iter().map(VecDeque::len).sum::<usize>()
    }

    fn has_a_place(&self) -> bool {
        !self.exclusive_running && !self.checking && self.running < self.stage.concurrency.size.max(1)
    }

    fn check_is_due(&self) -> bool {
        let half_done_wait = self.in_order.iter().any(|index| self.stage.tasks[*index].resumed);
        (self.canary_passed || self.stage.canaries.are_done)
            && self.check.is_some()
            && self.canaries_left == 0
            && !half_done_wait
    }

    /// Starts the check, which has no index, or else, if `hosts_may_start`, the best task that may start now.
    pub fn next(&mut self, hosts_may_start: bool) -> Option<(Option<usize>, &'a Task)> {
        if !self.has_a_place() {
            return None;
        }
        if self.check_is_due() {
            let is_needed = self.count_unstarted() + self.aside.len() > 0;
            let check = self.check.take_if(|_| is_needed && self.running == 0)?;
            self.checking = true;
            return Some((None, check));
        }
        if !hosts_may_start {
            return None;
        }
        let tasks = &self.stage.tasks;
        let index = match self.in_order.front() {
            Some(&first) if self.admits(&tasks[first]) => self.in_order.pop_front()?,
            Some(_) => return None,
            None => {
                let (zone, place) = self.choose()?;
                self.waiting[zone].remove(place)?
            }
        };
        let task = &tasks[index];
        self.exclusive_running = task.exclusive;
        self.account_for_room(&task.footprint, true);
        self.take_place(index);
        Some((Some(index), task))
    }

    fn take_place(&mut self, index: usize) {
        let footprint = &self.stage.tasks[index].footprint;
        self.running += 1;
        self.account(footprint, true);
        self.draining[index] = true;
        for (budget, pods) in &footprint.budgets {
            self.budgets[*budget] += pods;
        }
    }

    /// So that the cluster keeps room for pods, as many may be aside as may be in flight.
    fn has_room_aside(&self) -> bool {
        self.aside.len() < self.stage.concurrency.size.max(1)
    }

    /// Frees a waiting host's place.
    pub fn step_aside(&mut self, index: usize) {
        let task = &self.stage.tasks[index];
        if self.stage.concurrency.canary && !task.exclusive && self.has_room_aside() && self.aside.insert(index) {
            self.drained(index);
            self.account(&task.footprint, false);
            self.running -= 1;
        }
    }

    /// Gives a host a place again, if there is one.
    pub fn come_back(&mut self, index: usize) -> bool {
        if !self.aside.contains(&index) {
            return true;
        }
        let admitted = self.has_a_place() && !self.check_is_due() && self.may_go_out(&self.stage.tasks[index]);
        if admitted {
            self.aside.remove(&index);
            self.take_place(index);
        }
        admitted
    }

    /// A slot is never left empty for a budget's sake: the host that waits least for one takes it.
    fn choose(&self) -> Option<(usize, usize)> {
        let mut zones: Vec<_> = self.waiting.iter().enumerate().filter(|(_, queue)| !queue.is_empty()).collect();
        // The longest queue is the one that could end up running alone.
        zones.sort_by_key(|(_, queue)| Reverse(queue.len()));
        let places = zones.into_iter().flat_map(|(zone, queue)| {
            let open = queue.iter().enumerate().take(if self.zone_has_room(zone) { usize::MAX } else { 0 });
            open.filter_map(move |(place, index)| Some(((zone, place), self.stage.tasks.get(*index)?)))
        });
        let mut best = None;
        for (place, task) in places.take(LOOKAHEAD).filter(|(_, task)| self.admits(task)) {
            let would_keep_its_place = task.footprint.waits && !self.has_room_aside();
            match (would_keep_its_place, self.competition(&task.footprint)) {
                (false, 0) => return Some(place),
                cost if best.is_none_or(|(least, _)| cost < least) => best = Some((cost, place)),
                _ => {}
            }
        }
        best.map(|(_, place)| place)
    }

    fn zone_has_room(&self, zone: usize) -> bool {
        self.zones.get(zone).zip(self.stage.limits.zones.get(zone)).is_none_or(|(out, most)| *out == 0 || out < most)
    }

    /// Every limit lets one host through, or the stage could never end.
    fn admits(&self, task: &Task) -> bool {
        let own = &task.footprint;
        if task.exclusive {
            return self.running == 0 && self.aside.is_empty();
        }
        let pool = self.pools.get(own.pool).zip(self.stage.limits.pools.get(own.pool));
        let has_room = pool.is_none_or(|((out, taken), room)| *out == 0 || (*taken + own.room).fits_in(*room));
        // A half-done host is out of service already, so it waits for nothing.
        task.resumed || (self.may_go_out(task) && (own.down || has_room))
    }

    fn may_go_out(&self, task: &Task) -> bool {
        let Stage { concurrency, limits, .. } = self.stage;
        let own = &task.footprint;
        let waits_for_canaries = (!self.canary_passed && self.running > 0) || (self.canaries_left > 0 && !task.canary);
        if (concurrency.canary && waits_for_canaries) || (own.storage && self.storage_hosts > 0) {
            return false;
        }
        own.down
            || ((self.out == 0 || self.out + limits.down + self.lost < concurrency.size)
                && self.zone_has_room(own.zone))
    }

    /// How many of its pods would have to wait, because of other drains or of a budget that allows nothing.
    fn competition(&self, footprint: &Footprint) -> u32 {
        let waiting = |(budget, pods): &(usize, u32)| {
            let used = *self.budgets.get(*budget)?;
            let allowed = *self.stage.limits.budgets.get(*budget)?;
            (used > 0 || allowed == 0).then(|| (used + pods).saturating_sub(allowed))
        };
        footprint.budgets.iter().filter_map(waiting).sum()
    }

    fn account(&mut self, footprint: &Footprint, taking: bool) {
        let count = |out: &mut usize| *out = if taking { *out + 1 } else { out.saturating_sub(1) };
        // A Node that is only cordoned still serves its data.
        if footprint.storage {
            count(&mut self.storage_hosts);
        }
        if footprint.down {
            return;
        }
        count(&mut self.out);
        if let Some(out) = self.zones.get_mut(footprint.zone) {
            count(out);
        }
    }

    /// A cordoned Node offers no room, whether or not its task has a place.
    fn account_for_room(&mut self, footprint: &Footprint, taking: bool) {
        if let Some((out, taken)) = self.pools.get_mut(footprint.pool).filter(|_| !footprint.down) {
            *out = if taking { *out + 1 } else { out.saturating_sub(1) };
            *taken = if taking { *taken + footprint.room } else { *taken - footprint.room };
        }
    }

    /// The task's pods have gone, so it no longer draws on their budgets.
    pub fn drained(&mut self, index: usize) {
        if std::mem::take(&mut self.draining[index]) {
            for (budget, pods) in &self.stage.tasks[index].footprint.budgets {
                self.budgets[*budget] -= pods;
            }
        }
    }

    pub fn finish(&mut self, index: Option<usize>, exit: Exit) {
        let Some(index) = index else {
            self.checking = false;
            return;
        };
        let task = &self.stage.tasks[index];
        if self.aside.remove(&index) {
            self.take_place(index);
        }
        self.drained(index);
        if exit != Exit::OutOfService {
            self.account(&task.footprint, false);
            let room = if exit == Exit::Lost { Resources::default() } else { task.footprint.room };
            self.account_for_room(&Footprint { room, ..task.footprint.clone() }, false);
        }
        self.running -= 1;
        self.canaries_left -= usize::from(task.canary);
        self.exclusive_running = false;
        self.canary_passed |= !task.exclusive && (exit == Exit::Succeeded || self.stage.concurrency.keep_going);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Limits, plan::Concurrency};

    /// The tasks in flight each time the oldest finishes. `C` is exclusive, `r` resumed, `c` a canary and `d` down.
    fn flights(kinds: &str, size: usize, canary: bool, limits: Limits, footprint: fn(usize) -> Footprint) -> String {
        let task = |(index, kind)| Task {
            exclusive: kind == 'C',
            resumed: kind == 'r',
            canary: kind == 'c',
            footprint: Footprint { down: kind == 'd', ..footprint(index) },
            ..Task::default()
        };
        let concurrency = Concurrency { size, canary, keep_going: false };
        let tasks = kinds.chars().enumerate().map(task).collect();
        let mut stage = Stage::unchecked(concurrency, tasks);
        stage.limits = limits;
        let mut schedule = Schedule::new(&stage);
        let mut running = VecDeque::new();
        let turn = |_| {
            running.extend(std::iter::from_fn(|| schedule.next(true)).filter_map(|(index, _)| index));
            let flight: String = running.iter().map(usize::to_string).collect();
            schedule.finish(Some(running.pop_front().unwrap()), Exit::Succeeded);
            flight
        };
        kinds.chars().map(turn).collect::<Vec<_>>().join(" ")
    }

    fn plain(kinds: &str, size: usize, canary: bool) -> String {
        flights(kinds, size, canary, Limits::default(), |_| Footprint::default())
    }

    #[test]
    fn a_canary_goes_alone_and_then_the_window_slides() {
        assert_eq!(plain("wwwwww", 3, true), "0 123 234 345 45 5");
        assert_eq!(plain("rrww", 3, true), "01 123 23 3");
    }

    #[test]
    fn every_marked_canary_ends_before_another_host_starts() {
        assert_eq!(plain("cccww", 3, true), "0 12 2 34 4");
    }

    #[test]
    fn control_planes_go_alone_and_are_no_canary() {
        assert_eq!(plain("CCwww", 9, true), "0 1 2 34 4");
        assert_eq!(plain("wwCww", 9, false), "01 1 2 34 4");
    }

    #[test]
    fn nodes_that_are_down_narrow_the_window_but_never_close_it() {
        let with = |down| flights("wwdww", 3, false, Limits { down, ..Limits::default() }, |_| Footprint::default());
        assert_eq!(with(1), "012 123 234 34 4");
        assert_eq!(with(7), "02 21 1 3 4");
    }

    #[test]
    fn a_zone_and_a_pool_hold_back_only_their_own() {
        let zones = Limits { zones: vec![1, 2], ..Limits::default() };
        let zoned = flights("wwwwww", 9, false, zones, |index| Footprint { zone: index / 3, ..Footprint::default() });
        assert_eq!(zoned, "034 341 415 15 52 2");
        fn pods(pods: i64) -> Resources {
            Resources { pods, ..Resources::default() }
        }
        let pools = Limits { pools: vec![pods(25), pods(0)], ..Limits::default() };
        let pooled = flights("wwwww", 9, false, pools, |index| Footprint {
            pool: index / 3,
            room: pods(10),
            ..Footprint::default()
        });
        assert_eq!(pooled, "013 132 32 24 4");
    }

    #[test]
    fn a_host_that_would_wait_in_the_only_place_goes_after_the_others() {
        let task = |waits| Task { footprint: Footprint { waits, ..Footprint::default() }, ..Task::default() };
        let concurrency = Concurrency { size: 1, canary: true, keep_going: false };
        let stage = Stage::unchecked(concurrency, [true, true, false].map(task).into());
        let mut schedule = Schedule::new(&stage);
        assert_eq!(schedule.next(true).unwrap().0, Some(0));
        schedule.step_aside(0);
        assert_eq!(schedule.next(true).unwrap().0, Some(2));
    }

    #[test]
    fn storage_hosts_go_one_at_a_time_beside_the_others() {
        let first_three = |index| Footprint { storage: index < 3, ..Footprint::default() };
        assert_eq!(flights("wwdww", 3, false, Limits::default(), first_three), "034 341 41 1 2");
    }

    #[test]
    fn hosts_that_draw_on_a_budget_are_not_left_to_compete_at_the_end() {
        let limits = Limits { budgets: vec![1], ..Limits::default() };
        let covered = |index| Footprint { budgets: vec![(0, 1); usize::from(index > 2)], ..Footprint::default() };
        assert_eq!(flights("wwwww", 2, true, limits, covered), "0 31 14 42 2");
    }

    #[test]
    fn drains_that_share_a_budget_are_kept_apart_and_a_blocked_one_goes_last() {
        let limits = Limits { budgets: vec![0, 1, 1], ..Limits::default() };
        let paired = flights("wwwwww", 2, false, limits, |index| Footprint {
            budgets: vec![(index / 2, 1)],
            ..Footprint::default()
        });
        assert_eq!(paired, "24 43 35 50 01 1");
    }
}
