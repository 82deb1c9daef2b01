//! A bounded queue that its tenants share fairly.
//!
//! Each tenant has a line of its own. The next item comes from the tenant whose items have cost
//! least, on a virtual clock as in weighted fair queueing, so being idle saves nothing up. A lone
//! tenant may use the whole queue, but a full one makes room by refusing the heaviest tenant.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;

use xxhash_rust::xxh3::xxh3_64;

/// Whom work is charged to. Among equals, an earlier variant is served first and refused last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenant {
    /// The server's own work.
    #[default]
    Server,
    /// One admin key, by its ID.
    Admin(u32),
    /// All other keys of one owner, by a hash of its name.
    Owner(u64),
    Ipv4(u32),
    /// A /64, since one subscriber has all of that.
    Ipv6(u64),
    /// The crowd of one link's visitors, by the link's ID.
    Link(u64),
}

impl Tenant {
    pub fn owner(name: &str) -> Self {
        Self::Owner(xxh3_64(name.as_bytes()))
    }

    pub fn address(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(v4) => Self::Ipv4(v4.to_bits()),
            IpAddr::V6(v6) => Self::Ipv6((v6.to_bits() >> 64) as u64),
        }
    }
}

/// One tenant's items. It exists only while some wait or run.
struct Line<T> {
    /// Items that cannot be refused. They go first, and count against no limit.
    admitted: VecDeque<T>,
    /// Each with the bytes that it holds.
    waiting: VecDeque<(T, usize)>,
    bytes: usize,
    running: usize,
    /// The virtual time of its next turn.
    turn: u64,
}

impl<T> Line<T> {
    fn is_empty(&self) -> bool {
        self.admitted.is_empty() && self.waiting.is_empty()
    }
}

pub struct FairQueue<T> {
    lines: BTreeMap<Tenant, Line<T>>,
    /// The lines that are not empty, in the order of their turns.
    turns: BTreeSet<(u64, Tenant)>,
    clock: u64,
    len: usize,
    bytes: usize,
    max_len: usize,
    max_bytes: usize,
}

impl<T> FairQueue<T> {
    pub fn new(max_len: usize, max_bytes: usize) -> Self {
        let (lines, turns) = Default::default();
        Self { lines, turns, clock: 0, len: 0, bytes: 0, max_len, max_bytes }
    }

    /// Returns how many items count against the limit.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Whether the tenant has an item that waits or runs.
    pub fn has(&self, tenant: Tenant) -> bool {
        self.lines.contains_key(&tenant)
    }

    /// Whether an item of another tenant waits.
    pub fn has_other_than(&self, tenant: Tenant) -> bool {
        self.turns.iter().any(|(_, other)| *other != tenant)
    }

    /// Adds an item that holds `bytes`. Returns the items that were refused to stay within the
    /// limits, which may include this one.
    #[must_use]
    pub fn push(&mut self, tenant: Tenant, item: T, bytes: usize) -> Vec<T> {
        self.change(tenant, |line| {
            line.waiting.push_back((item, bytes));
            line.bytes += bytes;
        });
        self.shed(tenant)
    }

    /// As [`Self::push`], for work that has begun: it goes before the tenant's other items.
    #[must_use]
    pub fn push_front(&mut self, tenant: Tenant, item: T, bytes: usize) -> Vec<T> {
        self.change(tenant, |line| {
            line.waiting.push_front((item, bytes));
            line.bytes += bytes;
        });
        self.shed(tenant)
    }

    /// Adds an item that is never refused. Something else must bound the number of these.
    pub fn admit(&mut self, tenant: Tenant, item: T) {
        self.change(tenant, |line| line.admitted.push_back(item));
    }

    /// Returns the tenant whose turn it is; with `idle_only`, among those that have nothing running.
    pub fn next(&self, idle_only: bool) -> Option<Tenant> {
        let mut tenants = self.turns.iter().map(|(_, tenant)| *tenant);
        tenants.find(|tenant| !idle_only || self.lines[tenant].running == 0)
    }

    /// Takes the item of the tenant that [`Self::next`] names. It runs until [`Self::finish`].
    pub fn start(&mut self, idle_only: bool) -> Option<(Tenant, T)> {
        let tenant = self.next(idle_only)?;
        let item = self.change(tenant, |line| {
            line.running += 1;
            line.admitted.pop_front().or_else(|| {
                let (item, bytes) = line.waiting.pop_front()?;
                line.bytes -= bytes;
                Some(item)
            })
        });
        Some((tenant, item.expect("only a line with items has a turn")))
    }

    /// Charges a tenant for an item that was started. A queue's costs may be in any one unit.
    pub fn finish(&mut self, tenant: Tenant, cost: u64) {
        let turn_from = self.clock;
        // The clock shows what each tenant would have had if all had been served at once.
        self.clock += cost.div_ceil(self.lines.len() as u64);
        self.change(tenant, |line| {
            line.running -= 1;
            line.turn = line.turn.max(turn_from) + cost;
        });
    }

    /// Refuses all that waits, and all that is pushed from now on. Returns the former.
    #[must_use]
    pub fn close(&mut self) -> Vec<T> {
        self.max_len = 0;
        let tenants: Vec<_> = self.lines.keys().copied().collect();
        let drain = |line: &mut Line<T>| {
            line.bytes = 0;
            std::mem::take(&mut line.waiting)
        };
        let items = tenants.into_iter().flat_map(|tenant| self.change(tenant, drain));
        items.map(|(item, _)| item).collect()
    }

    /// Removes the latest items of the heaviest tenants, until the queue is within its limits.
    fn shed(&mut self, newcomer: Tenant) -> Vec<T> {
        let mut refused = Vec::new();
        while self.len > self.max_len || self.bytes > self.max_bytes {
            let by_len = self.len > self.max_len;
            let load = |line: &Line<T>| if by_len { line.waiting.len() } else { line.bytes };
            // Among equals, the first to come stay, unless the newcomer has a key and they have none.
            let heaviest = self.lines.iter().max_by_key(|&(&tenant, line)| {
                (load(line), Reverse(precedence(tenant)), tenant == newcomer)
            });
            let (&tenant, _) = heaviest.expect("a queue over its limit has a line");
            refused.push(self.change(tenant, |line| {
                let (item, bytes) = line.waiting.pop_back().expect("the heaviest line has an item");
                line.bytes -= bytes;
                item
            }));
        }
        refused
    }

    /// Changes a tenant's line, and keeps the turns and the totals in step with it.
    fn change<R>(&mut self, tenant: Tenant, change: impl FnOnce(&mut Line<T>) -> R) -> R {
        let line = self.lines.entry(tenant).or_insert_with(|| {
            let (admitted, waiting) = Default::default();
            // Just before the clock, which is where a tenant stands that has been served alone.
            Line { admitted, waiting, bytes: 0, running: 0, turn: self.clock.saturating_sub(1) }
        });
        self.turns.remove(&(line.turn, tenant));
        (self.len, self.bytes) = (self.len - line.waiting.len(), self.bytes - line.bytes);
        let result = change(line);
        (self.len, self.bytes) = (self.len + line.waiting.len(), self.bytes + line.bytes);
        if !line.is_empty() {
            self.turns.insert((line.turn, tenant));
        } else if line.running == 0 {
            self.lines.remove(&tenant);
        }
        result
    }
}

fn precedence(tenant: Tenant) -> u8 {
    match tenant {
        Tenant::Server | Tenant::Admin(_) => 2,
        Tenant::Owner(_) => 1,
        Tenant::Ipv4(_) | Tenant::Ipv6(_) | Tenant::Link(_) => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANN: Tenant = Tenant::Owner(1);
    const BOB: Tenant = Tenant::Owner(2);

    #[test]
    fn a_full_queue_refuses_the_latest_item_of_its_heaviest_tenant() {
        let mut queue = FairQueue::new(4, 100);
        assert!((1..=4).all(|item| queue.push(ANN, item, 0).is_empty()));
        assert_eq!(queue.push(ANN, 5, 0), [5]);
        assert_eq!(queue.push(BOB, 6, 90), [4]);
        // One item too many costs the longest line, and too many bytes the largest.
        assert_eq!(queue.push(Tenant::Owner(3), 7, 20), [3, 6]);
        assert_eq!(queue.push(BOB, 8, 101), [8]);
        assert_eq!(queue.len(), 3);
    }

    #[test]
    fn a_crowd_of_addresses_keeps_out_no_key() {
        let mut queue = FairQueue::new(2, 0);
        let mut push = |tenant| queue.push(tenant, tenant, 0);
        assert!(push(Tenant::Ipv4(2)).is_empty() && push(Tenant::Ipv4(3)).is_empty());
        assert_eq!(push(Tenant::Ipv4(1)), [Tenant::Ipv4(1)]);
        assert_eq!([push(ANN), push(BOB)], [[Tenant::Ipv4(3)], [Tenant::Ipv4(2)]]);
        assert_eq!(push(Tenant::Admin(9)), [BOB]);
    }

    #[test]
    fn tenants_get_equal_time_whatever_their_items_cost() {
        let mut queue = FairQueue::new(2000, 0);
        for (tenant, cost) in [(ANN, 1000), (BOB, 100)] {
            assert!((0..1000).all(|_| queue.push(tenant, cost, 0).is_empty()));
        }
        let mut used = BTreeMap::<_, u64>::new();
        for _ in 0..550 {
            let (tenant, cost) = queue.start(false).unwrap();
            queue.finish(tenant, cost);
            *used.entry(tenant).or_default() += cost;
        }
        assert!(used[&ANN].abs_diff(used[&BOB]) <= used[&ANN] / 10, "{used:?}");
    }

    #[test]
    fn a_stream_of_newcomers_does_not_starve_a_tenant_with_a_backlog() {
        let mut queue = FairQueue::new(100, 0);
        assert!((0..3).all(|_| queue.push(ANN, 1000, 0).is_empty()));
        for newcomer in 0..1000 {
            assert!(queue.push(Tenant::Ipv4(newcomer), 100, 0).is_empty());
            let (tenant, cost) = queue.start(false).unwrap();
            queue.finish(tenant, cost);
        }
        assert!(!queue.has(ANN));
    }

    #[test]
    fn an_ipv6_subscriber_is_one_tenant() {
        let tenant = |text: &str| Tenant::address(text.parse().unwrap());
        assert_eq!(tenant("2001:db8::1"), tenant("2001:db8::ffff:2"));
        assert_ne!(tenant("2001:db8::1"), tenant("2001:db8:0:1::1"));
        assert_eq!(tenant("::ffff:192.0.2.1"), tenant("192.0.2.1"));
    }
}
